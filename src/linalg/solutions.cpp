#include <nd/elementwise.hpp>
#include <nd/matmul.hpp>
#include <nd/views.hpp>

#include "linalg/matrices.hpp"

namespace nd::linalg {

using namespace detail;

namespace {

NDArray solveAs(const char* op, const prim::Decompose& how, const NDArray& a, const NDArray& b) {
    const MatrixCall call{op, a, b};
    const LinearSystem system{call, a, b};
    return call.rounded(system.unfolded(apply(op, how, {system.matrices, system.sides})));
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
