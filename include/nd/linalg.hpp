#pragma once

#include <cstdint>
#include <optional>

#include <nd/ndarray.hpp>
#include <nd/reduction.hpp>

/// Linear algebra on the last two axes, with any others as a batch. It takes real and complex
/// matrices of the host, and integers as `divide` does. A matrix that is singular, or not positive
/// definite, where that matters, is an `Error` that gives its index. See docs/linear-algebra.md.
namespace nd::linalg {

enum class Triangle : std::uint8_t { Lower, Upper };
enum class Diagonal : std::uint8_t { Given, Unit };

/// Whether the unitary factors of an (m, n) matrix keep `min(m, n)` vectors, or are square.
enum class Factors : std::uint8_t { Reduced, Complete };

// Decompositions ----------------------------------------------------------------------------------

/// `l` with `a = l l^H`, from the lower triangle of `a`. Or `u` with `a = u^H u`, from the upper.
ND_API NDArray cholesky(const NDArray& a, Triangle triangle = Triangle::Lower);

/// Row `permutation[i]` of `a` is row i of `l u`, and the diagonal of `l` is 1.
struct Lu {
    NDArray permutation;
    NDArray l;
    NDArray u;
};
ND_API Lu lu(const NDArray& a);

struct Qr {
    NDArray q;
    NDArray r;
};
ND_API Qr qr(const NDArray& a, Factors factors = Factors::Reduced);

/// `a = u diag(s) vh`, with `s` falling. As in NumPy, the factors are complete by default.
struct Svd {
    NDArray u;
    NDArray s;
    NDArray vh;
};
ND_API Svd svd(const NDArray& a, Factors factors = Factors::Complete);
ND_API NDArray svdvals(const NDArray& a);

/// Column i of `vectors` belongs to `values[i]`, and has the length 1.
struct Eigensystem {
    NDArray values;
    NDArray vectors;
};

/// For a Hermitian matrix, of which one triangle is read. The values are real, and rise.
ND_API Eigensystem eigh(const NDArray& a, Triangle triangle = Triangle::Lower);
ND_API NDArray eigvalsh(const NDArray& a, Triangle triangle = Triangle::Lower);

/// For any square matrix. The results are always complex, and in no order. The largest element
/// of each vector is real.
ND_API Eigensystem eig(const NDArray& a);
ND_API NDArray eigvals(const NDArray& a);

// Solutions. `b` is a vector if it has one dimension, and otherwise matrices that broadcast -------

/// `x` with `a x = b`.
ND_API NDArray solve(const NDArray& a, const NDArray& b);

/// The same from one triangle of `a`. A unit diagonal is not read.
ND_API NDArray solveTriangular(const NDArray& a, const NDArray& b, Triangle triangle,
                               Diagonal diagonal = Diagonal::Given);

ND_API NDArray inv(const NDArray& a);

// The next three take singular values up to `rtol` times the largest for 0. By default it is
// `max(m, n)` times the epsilon of the dtype that they are computed in.

struct LeastSquares {
    NDArray solution;        ///< the shortest `x` among those for which `a x - b` is shortest
    NDArray residuals;       ///< the squared length of each column of `a x - b`
    NDArray rank;            ///< as `matrixRank`
    NDArray singularValues;  ///< with no gradient; `svdvals` has one
};
ND_API LeastSquares lstsq(const NDArray& a, const NDArray& b, std::optional<double> rtol = {});
ND_API NDArray pinv(const NDArray& a, std::optional<double> rtol = {});
ND_API NDArray matrixRank(const NDArray& a, std::optional<double> rtol = {});

/// With a tolerance for each matrix of the batch.
ND_API NDArray pinv(const NDArray& a, const NDArray& rtol);
ND_API NDArray matrixRank(const NDArray& a, const NDArray& rtol);

// Others ------------------------------------------------------------------------------------------

ND_API NDArray det(const NDArray& a);

/// The determinant is `sign * exp(logAbsDet)`, which may be past the dtype's range.
struct Slogdet {
    NDArray sign;
    NDArray logAbsDet;
};
ND_API Slogdet slogdet(const NDArray& a);

/// A negative power is one of the inverse.
ND_API NDArray matrixPower(const NDArray& a, Index exponent);

/// The sum of a diagonal of the last two axes.
ND_API NDArray trace(const NDArray& a, Index offset = 0);

/// Of vectors of length 3 along an axis, which is counted from the end if they broadcast.
ND_API NDArray cross(const NDArray& a, const NDArray& b, Index axis = -1);

/// `sum(abs(x)^order)^(1 / order)`. An infinite order gives the greatest or the least size, and 0
/// the number of elements that are not 0.
ND_API NDArray vectorNorm(const NDArray& x, double order = 2, const ReduceAxes& axes = {},
                          KeepDims keep = KeepDims::No);

/// NumPy's orders "fro", "nuc", 2, -2, 1, -1, inf and -inf.
enum class MatrixNorm : std::uint8_t {
    Frobenius,
    Nuclear,
    MaxSingularValue,
    MinSingularValue,
    MaxColumnSum,
    MinColumnSum,
    MaxRowSum,
    MinRowSum,
};
ND_API NDArray matrixNorm(const NDArray& a, MatrixNorm order = MatrixNorm::Frobenius,
                          KeepDims keep = KeepDims::No);

/// The greatest singular value over the least.
ND_API NDArray cond(const NDArray& a);

}  // namespace nd::linalg
