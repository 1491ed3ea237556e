#include <nd/matmul.hpp>

#include <nd/complex.hpp>
#include <nd/elementwise.hpp>

#include "array/grad_mode.hpp"
#include "core/fail.hpp"
#include "primitive/apply_map.hpp"
#include "primitive/compose.hpp"

namespace nd {

using namespace detail;

namespace {

NDArray product(const char* op, const NDArray& a, const NDArray& b, const NDArray& bias);

/// By products of the parts, of which a real operand saves half.
NDArray complexProduct(const char* op, const NDArray& a, const NDArray& b, DType dtype) {
    const auto partsOf = [&](const NDArray& x) {
        return std::pair{convert(op, real(x), realType(dtype)),
                         isComplex(x.dtype()) ? convert(op, imag(x), realType(dtype)) : NDArray{}};
    };
    const auto [ar, ai] = partsOf(a);
    const auto [br, bi] = partsOf(b);
    const auto times = [&](const NDArray& x, const NDArray& y) { return product(op, x, y, {}); };
    if (ai.defined() && bi.defined()) {
        return makeComplex(times(ar, br) - times(ai, bi), times(ar, bi) + times(ai, br));
    }
    return ai.defined()   ? makeComplex(times(ar, br), times(ai, br))
           : bi.defined() ? makeComplex(times(ar, br), times(ar, bi))
                          : makeComplex(times(ar, br), 0);
}

NDArray product(const char* op, const NDArray& a, const NDArray& b, const NDArray& bias) {
    const DType dtype = promoteTypes(promoteTypes(a.dtype(), b.dtype()),
                                     bias.defined() ? bias.dtype() : DType::Bool);
    if (isComplex(dtype)) [[unlikely]] {
        NDArray result = complexProduct(op, a, b, dtype);
        return bias.defined() ? std::move(result) + bias : result;
    }
    const DType compute = accumulatorType(dtype);
    if (a.dtype() == compute && b.dtype() == compute &&
        (!bias.defined() || bias.dtype() == compute)) {
        return apply(op, prim::Matmul{}, {a, b, ifDefined(bias)});
    }
    // The kernel widens 16 bits as it goes, but the tape and the passes take one dtype.
    if (compute == DType::Float32 && a.dtype() == dtype && computeType(b.dtype()) == compute &&
        !tracks(a) && !tracks(b) && !(bias.defined() && tracks(bias)) && activeTracer == nullptr &&
        activeDeferral == nullptr) {
        return apply(op, prim::Matmul{}, {a, b, ifDefined(convertIfDefined(op, bias, dtype))});
    }
    // Sums of products of bytes are exact in float64, whose kernels use vectors.
    if (itemSize(dtype) == 1) {
        constexpr DType wide = DType::Float64;
        const NDArray sums = product(op, convert(op, a, wide), convert(op, b, wide),
                                     convertIfDefined(op, bias, wide));
        return convert(op, convert(op, sums, compute), dtype);
    }
    return convert(op,
                   product(op, convert(op, a, compute), convert(op, b, compute),
                           convertIfDefined(op, bias, compute)),
                   dtype);
}

}  // namespace

NDArray matmul(const NDArray& a, const NDArray& b, Out out) {
    constexpr const char* op = "matmul";
    const NDArray* const target = ArrayAccess::array(out);
    if (target == nullptr) {
        return product(op, a, b, {});
    }
    checkUntracked(op, a);
    checkUntracked(op, b);
    checkSameDevice(op, a, *target);
    const bool fits = a.ndim() >= 2 && b.ndim() >= 2 && b.ndim() <= a.ndim() &&
                      (b.ndim() == 2 ||
                       axesOf(b.shape(), 0, b.ndim() - 2) == axesOf(a.shape(), 0, a.ndim() - 2)) &&
                      target->shape() == withLength(a.shape(), a.ndim() - 1, b.shape()[-1]);
    if (fits && canMatmulInto(a, b, *target)) {
        matmulInto(a, b, *target);
    } else {
        const NDArray result = product(op, a, b, {});
        checkOut(op, *target, result.shape(), result.dtype());
        copyInto(op, result, *target);
    }
    return *target;
}

NDArray linear(const NDArray& x, const NDArray& weight, const NDArray& bias) {
    constexpr const char* op = "linear";
    checkUsable(op, weight);
    if (bias.defined()) {
        checkUsable(op, bias);
    }
    if (weight.ndim() != 2 || (bias.defined() && bias.shape() != Shape{weight.shape()[1]})) {
        fail(
            "{}: the weight must have a shape (in, out) and the bias (out,), but they have {} and "
            "{}",
            op, weight.shape(), bias.defined() ? toString(bias.shape()) : "none");
    }
    return product(op, x, weight, bias);
}

NDArray outer(const NDArray& a, const NDArray& b) {
    return reshapeAs("outer", a, {-1, 1}) * reshapeAs("outer", b, {-1});
}

}  // namespace nd
