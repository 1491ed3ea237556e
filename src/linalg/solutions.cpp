#include <nd/elementwise.hpp>
#include <nd/matmul.hpp>
#include <nd/views.hpp>

#include "linalg/matrices.hpp"

namespace nd::linalg {

using namespace detail;

namespace {

NDArray solveAs(const char* op, const prim::Decompose& how, const NDArray& a, const NDArray& b) {
    checkUsable(op, b);
    const MatrixCall call{op, a, b};
    checkRightSide(op, a, b);
    NDArray left = call.widened(a);
    NDArray right = call.widened(b.ndim() == 1 ? expandDims(b, -1) : b);
    if (a.ndim() > 2) {
        const auto batchOf = [](const NDArray& x) { return axesOf(x.shape(), 0, x.ndim() - 2); };
        const Shape batch = broadcastShapes(op, batchOf(left), batchOf(right));
        for (NDArray* const x : {&left, &right}) {
            *x = broadcastTo(*x, joined(batch, {x->shape()[-2], x->shape()[-1]}));
        }
    }
    const NDArray x = call.rounded(apply(op, how, {left, right}));
    return b.ndim() == 1 ? squeeze(x, -1) : x;
}

}  // namespace

NDArray solve(const NDArray& a, const NDArray& b) {
    return solveAs("solve", {Decomposition::Solve}, a, b);
}

NDArray solveTriangular(const NDArray& a, const NDArray& b, Triangle triangle, Diagonal diagonal) {
    return solveAs(
        "solveTriangular",
        {Decomposition::Triangular, {triangle == Triangle::Upper, diagonal == Diagonal::Unit}}, a,
        b);
}

NDArray inv(const NDArray& a) {
    const MatrixCall call{"inv", a};
    return solveAs(call.op, {Decomposition::Solve}, a, identityLike(call.op, a));
}

NDArray matrixPower(const NDArray& a, Index exponent) {
    const MatrixCall call{"matrixPower", a};
    const NDArray identity = identityLike(call.op, a);
    const bool isExact = exponent >= 0 && !isInexact(a.dtype());
    NDArray base = exponent < 0 ? inv(call.widened(a)) : isExact ? a : call.widened(a);
    const auto bits = static_cast<std::uint64_t>(+exponent);
    NDArray result;
    for (std::uint64_t rest = exponent < 0 ? 0 - bits : bits; rest != 0; rest /= 2) {
        if (rest % 2 != 0) {
            result = result.defined() ? matmul(result, base) : base.dup();
        }
        base = rest > 1 ? matmul(base, base) : base;
    }
    return result.defined() ? call.rounded(result) : identity.dup();
}

}  // namespace nd::linalg
