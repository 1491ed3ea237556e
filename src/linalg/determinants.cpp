#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/matmul.hpp>
#include <nd/views.hpp>

#include "autograd/pass.hpp"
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

/// For each element, the product of the others along the last axis.
NDArray productsOfOthers(const NDArray& x) {
    const auto before = [](const NDArray& all) {
        return slice(cumprod(all, -1, Initial::Included), {0, -1}, -1);
    };
    return before(x) * flip(before(flip(x, -1)), -1);
}

/// The change of the cofactors along the gradient. In the bases of the singular vectors, it takes
/// only products of all singular values but two.
void cofactorsBackward(const Backward& backward) {
    const Pass::FirstOrderOnly once{Pass::of(backward), "Only slogdet has a third derivative"};
    const NDArray& u = backward.saved(0);
    const NDArray& s = backward.saved(1);
    const NDArray& vh = backward.saved(2);
    const NDArray isDiagonal = eye(s.shape()[-1], DType::Bool);
    const NDArray products =
        where(isDiagonal, 0, productsOfOthers(where(isDiagonal, 1, expandDims(s, -2))));
    const NDArray change =
        matmul(matrixTranspose(u), matmul(backward.gradient(), matrixTranspose(vh)));
    const NDArray inner = where(isDiagonal, matmul(products, expandDims(diagonal(change), -1)),
                                -products * matrixTranspose(change));
    backward.give(0, backward.saved(3) * matmul(u, matmul(inner, vh)));
}

/// From the singular values, and so with no division.
NDArray cofactors(const NDArray& a) {
    const auto [u, s, vh] = svd(stopGradient(a));
    const NDArray signs = forEachMatrix(sign(det(u) * det(vh)));
    return withGradient<Derivatives::All>(
        "the gradient of det", signs * matmul(u * expandDims(productsOfOthers(s), -2), vh), {&a, 1},
        {u, s, vh, signs}, cofactorsBackward);
}

// The inverse is quicker, but near a singular matrix the terms of its own gradient cancel.
void determinantBackward(const Backward& backward) {
    const NDArray& a = backward.saved(0);
    const NDArray& determinants = backward.saved(1);
    const auto isInRange = [&] {
        return all(~(abs(determinants) < finfo(a.dtype()).smallestNormal) & ~isInf(determinants))
            .item<bool>();
    };
    const bool inverts = (!Pass::isRecorded() && isInRange()) || !all(isFinite(a)).item<bool>();
    backward.give(
        0, forEachMatrix(backward.gradient()) *
               (inverts ? forEachMatrix(determinants) * matrixTranspose(inv(a)) : cofactors(a)));
}

}  // namespace

NDArray det(const NDArray& a) {
    const MatrixCall call{"det", a};
    const NDArray wide = call.widened(a);
    const Pivots pivots{call, wide};
    const NDArray product = prod(pivots.values, -1) * pivots.parity;
    return call.rounded(withGradient<Derivatives::All>(call.op, product, {wide}, {wide, product},
                                                       determinantBackward));
}

Slogdet slogdet(const NDArray& a) {
    const MatrixCall call{"slogdet", a};
    const NDArray wide = call.widened(a);
    const Pivots pivots{call, wide};
    const NDArray logarithm = withGradient<Derivatives::All>(
        call.op, sum(log(abs(pivots.values)), -1), {wide}, {wide}, [](const Backward& backward) {
            backward.give(
                0, forEachMatrix(backward.gradient()) * matrixTranspose(inv(backward.saved(0))));
        });
    return {call.rounded(prod(sign(pivots.values), -1) * pivots.parity), call.rounded(logarithm)};
}

}  // namespace nd::linalg
