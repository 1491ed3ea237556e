// What follows from the singular values that are not negligible. The gradients are those of Golub
// and Pereyra (1973), which unlike that of the decomposition itself take equal singular values.

#include <algorithm>

#include <nd/complex.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/matmul.hpp>
#include <nd/views.hpp>

#include "autograd/pass.hpp"
#include "core/fail.hpp"
#include "linalg/matrices.hpp"

namespace nd::linalg {

using namespace detail;

namespace {

/// The share of the largest singular value up to which others count as 0, with no dimensions.
NDArray toleranceFor(const MatrixCall& call, const NDArray& a, std::optional<double> rtol) {
    if (rtol && !(*rtol >= 0)) {
        fail("{}: the tolerance must be 0 or more, but is {}", call.op, *rtol);
    }
    const DType dtype = realType(computeType(floatingType(a.dtype())));
    const auto longest = static_cast<double>(std::max(a.shape()[-2], a.shape()[-1]));
    return full({}, rtol.value_or(longest * finfo(dtype).eps), dtype, a.device());
}

NDArray areSignificant(const NDArray& values, const NDArray& rtol) {
    return values > slice(values, {0, 1}, -1) * expandDims(rtol, -1);
}

/// The pseudo-inverse as `left right`. Applied in turn, they round less than their product would.
struct PseudoInverse {
    PseudoInverse(const MatrixCall& call, const NDArray& a, const NDArray& rtol) {
        refuseComplexGradient(call.op, a);
        const auto [u, s, vh] = call.decompose({Decomposition::Svd}, stopGradient(a));
        values = s;
        isSignificant = areSignificant(s, rtol);
        left = adjoint(vh) * expandDims(where(isSignificant, 1 / s, 0), -2);
        right = adjoint(u);
    }

    NDArray values;
    NDArray isSignificant;
    NDArray left;
    NDArray right;
};

void pinvBackward(const Backward& backward) {
    const NDArray& a = backward.saved(0);
    const NDArray& p = backward.saved(1);
    const NDArray pt = matrixTranspose(p);
    const NDArray gt = matrixTranspose(backward.gradient());
    // No product is to have the longer side twice.
    const auto product = [isTall = a.shape()[-2] >= a.shape()[-1]](
                             const NDArray& x, const NDArray& y, const NDArray& z) {
        return isTall ? matmul(x, matmul(y, z)) : matmul(matmul(x, y), z);
    };
    const NDArray outsideRange = product(gt, p, pt);
    const NDArray outsideRows = product(pt, p, gt);
    backward.give(0, outsideRange - product(a, p, outsideRange) + outsideRows -
                         product(outsideRows, p, a) - product(pt, backward.gradient(), pt));
}

void lstsqBackward(const Backward& backward, std::optional<double> rtol) {
    const NDArray& a = backward.saved(0);
    const NDArray& x = backward.saved(2);
    const NDArray& g = backward.gradient();
    const NDArray p =
        Pass::isRecorded() ? pinv(a, rtol) : matmul(backward.saved(3), backward.saved(4));
    const NDArray ofB = matmul(adjoint(p), g);
    backward.give(1, ofB);
    if (backward.needs(0)) {
        const NDArray residual = backward.saved(1) - matmul(a, x);
        backward.give(0, matmul(residual, adjoint(matmul(p, ofB))) - matmul(ofB, adjoint(x)) +
                             matmul(matmul(adjoint(p), x), adjoint(g - matmul(p, matmul(a, g)))));
    }
}

}  // namespace

NDArray pinv(const NDArray& a, std::optional<double> rtol) {
    return pinv(a, toleranceFor({"pinv", a}, a, rtol));
}

NDArray pinv(const NDArray& a, const NDArray& rtol) {
    const MatrixCall call{"pinv", a};
    const NDArray wide = call.widened(a);
    const PseudoInverse factors{call, wide, stopGradient(rtol)};
    const NDArray p = matmul(factors.left, factors.right);
    return call.rounded(
        withGradient<Derivatives::All>(call.op, p, {wide}, {wide, p}, pinvBackward));
}

LeastSquares lstsq(const NDArray& a, const NDArray& b, std::optional<double> rtol) {
    const MatrixCall call{"lstsq", a, b};
    const LinearSystem system{call, a, b};
    const NDArray& left = system.matrices;
    const NDArray& right = system.sides;
    const PseudoInverse factors{call, left, toleranceFor(call, left, rtol)};
    NDArray x = matmul(factors.left, matmul(factors.right, stopGradient(right)));
    x = withGradient<Derivatives::All>(
        call.op, x, {left, right}, {left, right, x, factors.left, factors.right},
        [rtol](const Backward& backward) { lstsqBackward(backward, rtol); });
    const NDArray errors = right - matmul(left, x);
    const NDArray squares = system.unfolded(sum(real(errors * conj(errors)), -2, KeepDims::Yes));
    const Shape batch = axesOf(a.shape(), 0, a.ndim() - 2);
    return {call.rounded(system.unfolded(x)),
            call.rounded(b.ndim() == 1 ? squares : squeeze(squares, -2)),
            reshapeAs(call.op, sum(factors.isSignificant, -1), batch),
            call.rounded(
                reshapeAs(call.op, factors.values, joined(batch, {factors.values.shape()[-1]})))};
}

NDArray matrixRank(const NDArray& a, std::optional<double> rtol) {
    return matrixRank(a, toleranceFor({"matrixRank", a}, a, rtol));
}

NDArray matrixRank(const NDArray& a, const NDArray& rtol) {
    const MatrixCall call{"matrixRank", a};
    const NDArray values = call.decompose({Decomposition::Svd}, stopGradient(a), bitsAt<0, 2>)[1];
    return sum(areSignificant(values, rtol), -1);
}

}  // namespace nd::linalg
