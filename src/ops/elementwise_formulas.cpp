// The elementwise ops that are composed of others.

#include <nd/complex.hpp>
#include <nd/elementwise.hpp>

#include "core/fail.hpp"
#include "primitive/apply_map.hpp"
#include "primitive/compose.hpp"
#include "primitive/map_types.hpp"

namespace nd {

using namespace detail;

NDArray positive(const NDArray& x, Out out) {
    checkUsable("positive", x);
    return delivered("positive", x.dup(), out);
}

NDArray exp2(const ArrayOperand& x, Out out) {
    return power(2.0, x, out);
}

// Equal operands get half the gradient each from `maximum`, and none from the gap.
DType resultType(const Operand& a, const Operand& b) {
    if (ArrayAccess::array(a) == nullptr && ArrayAccess::array(b) == nullptr) {
        fail("resultType: at least one operand must be an array");
    }
    return mapTypes({"resultType", MapOp::Add, Typing::Promote}, std::array{&a, &b}).result;
}

NDArray logaddexp(const Operand& a, const Operand& b, Out out) {
    constexpr const char* op = "logaddexp";
    const MapTypes types = mapTypes({op, MapOp::Maximum, Typing::Floating}, std::array{&a, &b});
    const auto wide = [&](const Operand& x) {
        const NDArray* const array = ArrayAccess::array(x);
        return array != nullptr ? convert(op, *array, types.compute) : NDArray{};
    };
    const NDArray first = wide(a);
    const NDArray second = wide(b);
    const Operand x = first.defined() ? Operand{first} : Operand{ArrayAccess::value(a)};
    const Operand y = second.defined() ? Operand{second} : Operand{ArrayAccess::value(b)};
    // Unlike `maximum` and `abs`, this has the right derivatives of every order where they are
    // equal.
    const NDArray isFirst = x >= y;
    const NDArray larger = where(isFirst, x, y);
    const NDArray gap = where((x == y) & isInf(larger), 0, where(isFirst, y, x) - larger);
    return delivered(op, convert(op, larger + softplus(gap), types.result), out);
}

NDArray signbit(const ArrayOperand& x, Out out) {
    return less(copysign(1, x), 0, out);
}

NDArray nanToNum(const NDArray& x, double nan, std::optional<double> posInf,
                 std::optional<double> negInf) {
    checkUsable("nanToNum", x);
    if (isComplex(x.dtype())) {
        return makeComplex(nanToNum(real(x), nan, posInf, negInf),
                           nanToNum(imag(x), nan, posInf, negInf));
    }
    if (!isFloating(x.dtype())) {
        return x.dup();
    }
    const double most = finfo(x.dtype()).max;
    const NDArray ends =
        convert("nanToNum", where(x > 0, posInf.value_or(most), negInf.value_or(-most)), x.dtype());
    return where(isFinite(x), x, where(isNan(x), nan, ends));
}

NDArray isClose(const NDArray& a, const NDArray& b, double rtol, double atol) {
    const DType wide = promoteTypes(promoteTypes(a.dtype(), b.dtype()), DType::Float64);
    const NDArray x = convert("isClose", a, wide);
    const NDArray y = convert("isClose", b, wide);
    return (x == y) | (isFinite(y) & (abs(x - y) <= abs(y) * rtol + atol));
}

}  // namespace nd
