#include <algorithm>

#include <nd/assembly.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/views.hpp>

#include "linalg/matrices.hpp"

namespace nd::linalg {

using namespace detail;

namespace {

/// A Hermitian matrix with the given triangle as its lower one.
NDArray withLower(const NDArray& a, Triangle triangle) {
    return triangle == Triangle::Lower ? a : adjoint(a);
}

}  // namespace

NDArray cholesky(const NDArray& a, Triangle triangle) {
    const MatrixCall call{"cholesky", a};
    const NDArray lower =
        call.decompose({Decomposition::Cholesky}, withLower(a, triangle), bitsAt<1, 2>)[0];
    return call.rounded(triangle == Triangle::Lower ? lower : asContiguous(adjoint(lower)));
}

Lu lu(const NDArray& a) {
    const MatrixCall call{"lu", a};
    const auto [both, permutation, sign] = call.decompose({Decomposition::Lu}, a, bitsAt<2>);
    const std::int64_t k = std::min(a.shape()[-2], a.shape()[-1]);
    return {
        permutation,
        call.rounded(tril(slice(both, {0, k}, -1), -1) + eye(a.shape()[-2], k, 0, both.dtype())),
        call.rounded(triu(slice(both, {0, k}, -2)))};
}

Qr qr(const NDArray& a, Factors factors) {
    const MatrixCall call{"qr", a};
    const auto results = call.decompose(
        {Decomposition::Qr, {.isComplete = factors == Factors::Complete}}, a, bitsAt<2>);
    return {call.rounded(results[0]), call.rounded(results[1])};
}

Svd svd(const NDArray& a, Factors factors) {
    const MatrixCall call{"svd", a};
    const auto [u, s, vh] =
        call.decompose({Decomposition::Svd, {.isComplete = factors == Factors::Complete}}, a);
    return {call.rounded(u), call.rounded(s), call.rounded(vh)};
}

NDArray svdvals(const NDArray& a) {
    const MatrixCall call{"svdvals", a};
    return call.rounded(call.decompose({Decomposition::Svd}, a, bitsAt<0, 2>)[1]);
}

Eigensystem eigh(const NDArray& a, Triangle triangle) {
    const MatrixCall call{"eigh", a};
    const auto results = call.decompose({Decomposition::Eigh}, withLower(a, triangle), bitsAt<2>);
    return {call.rounded(results[0]), call.rounded(results[1])};
}

NDArray eigvalsh(const NDArray& a, Triangle triangle) {
    const MatrixCall call{"eigvalsh", a};
    return call.rounded(
        call.decompose({Decomposition::Eigh}, withLower(a, triangle), bitsAt<1, 2>)[0]);
}

Eigensystem eig(const NDArray& a) {
    const auto results = MatrixCall{"eig", a}.decompose({Decomposition::Eig}, a, bitsAt<2>);
    return {results[0], results[1]};
}

NDArray eigvals(const NDArray& a) {
    return MatrixCall{"eigvals", a}.decompose({Decomposition::Eig}, a, bitsAt<1, 2>)[0];
}

}  // namespace nd::linalg
