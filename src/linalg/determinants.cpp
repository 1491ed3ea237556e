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

/// For matrices with no inverse, from the products of all singular values but one.
NDArray cofactors(const NDArray& a) {
    const auto [u, s, vh] = svd(a);
    const auto before = [](const NDArray& x) {
        return slice(cumprod(x, -1, Initial::Included), {0, -1}, -1);
    };
    const NDArray others = before(s) * flip(before(flip(s, -1)), -1);
    return forEachMatrix(sign(det(u) * det(vh))) * matmul(u * expandDims(others, -2), vh);
}

void determinantBackward(const Backward& backward) {
    const NDArray& a = backward.saved(0);
    const NDArray& determinants = backward.saved(1);
    if (all(~(abs(determinants) < finfo(a.dtype()).smallestNormal)).item<bool>()) {
        backward.give(0,
                      forEachMatrix(backward.gradient() * determinants) * matrixTranspose(inv(a)));
        return;
    }
    const Pass::FirstOrderOnly once{Pass::of(backward), "It has one unless a determinant is 0"};
    backward.give(0, forEachMatrix(backward.gradient()) * cofactors(a));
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
