#include <nd/elementwise.hpp>
#include <nd/matmul.hpp>
#include <nd/views.hpp>

#include "linalg/matrices.hpp"

namespace nd::linalg {

using namespace detail;

namespace {

/// The determinant is the product of these.
struct Pivots {
    Pivots(const MatrixCall& call, const NDArray& a) {
        checkSquare(call.op, a);
        refuseComplexGradient(call.op, a);
        const auto results = call.decompose({Decomposition::Lu}, stopGradient(a), bitsAt<1>);
        values = diagonal(results[0]);
        parity = results[2];
    }

    NDArray values;
    NDArray parity;
};

NDArray forEachMatrix(const NDArray& numbers) {
    return expandDims(numbers, {-2, -1});
}

/// Where there is no inverse, they come from the products of all singular values but one.
NDArray cofactors(const NDArray& a, const NDArray& determinants) {
    const double least = finfo(a.dtype()).smallestNormal;
    if (all(~(abs(determinants) < least)).item<bool>()) {
        return forEachMatrix(determinants) * matrixTranspose(inv(a));
    }
    const auto [u, s, vh] = svd(a);
    const auto before = [](const NDArray& x) {
        return slice(cumprod(x, -1, Initial::Included), {0, -1}, -1);
    };
    const NDArray others = before(s) * flip(before(flip(s, -1)), -1);
    return forEachMatrix(sign(det(u) * det(vh))) * matmul(u * expandDims(others, -2), vh);
}

}  // namespace

NDArray det(const NDArray& a) {
    const MatrixCall call{"det", a};
    const NDArray wide = call.widened(a);
    const Pivots pivots{call, wide};
    const NDArray product = prod(pivots.values, -1) * pivots.parity;
    return call.rounded(
        withGradient(call.op, product, {wide}, {wide, product}, [](const Backward& backward) {
            backward.give(0, forEachMatrix(backward.gradient()) *
                                 cofactors(backward.saved(0), backward.saved(1)));
        }));
}

Slogdet slogdet(const NDArray& a) {
    const MatrixCall call{"slogdet", a};
    const NDArray wide = call.widened(a);
    const Pivots pivots{call, wide};
    const NDArray logarithm = withGradient(
        call.op, sum(log(abs(pivots.values)), -1), {wide}, {wide}, [](const Backward& backward) {
            backward.give(
                0, forEachMatrix(backward.gradient()) * matrixTranspose(inv(backward.saved(0))));
        });
    return {call.rounded(prod(sign(pivots.values), -1) * pivots.parity), call.rounded(logarithm)};
}

}  // namespace nd::linalg
