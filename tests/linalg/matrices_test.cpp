#include <cmath>
#include <complex>

#include <nd/nd.hpp>

#include "support/checks.hpp"

namespace nd::linalg {
namespace {

using Complex = std::complex<double>;

NDArray noise(const Shape& shape, DType dtype, std::uint64_t seed = 1) {
    Generator random{seed};
    const NDArray x = random.normal(shape, 0, 1, realType(dtype));
    return isComplex(dtype) ? makeComplex(x, random.normal(shape, 0, 1, realType(dtype))) : x;
}

NDArray adjointOf(const NDArray& a) {
    return conj(matrixTranspose(a));
}

void expectNear(const NDArray& actual, const NDArray& expected) {
    const double bound = 2000 * finfo(actual.dtype()).eps;
    EXPECT_TRUE(allClose(actual, expected, bound, bound));
}

constexpr std::array inexactTypes{DType::Float32, DType::Float64, DType::Complex64,
                                  DType::Complex128};

// 16 is the last side for nd's own loops.
TEST(Linalg, FactorsOfSquareMatricesMultiplyBack) {
    for (const DType dtype : inexactTypes) {
        for (const std::int64_t n : {0, 1, 5, 16, 17}) {
            SCOPED_TRACE(toString(dtype) + " " + std::to_string(n));
            const NDArray a = noise({2, n, n}, dtype) + eye(n, dtype) * 8;
            const NDArray definite = matmul(a, adjointOf(a)) / 64;
            const NDArray l = cholesky(tril(definite));
            expectNear(matmul(l, adjointOf(l)), definite);
            expectNear(cholesky(triu(definite), Triangle::Upper), adjointOf(l));
            const NDArray b = noise({n, 3}, dtype, 2);
            expectNear(matmul(a, solve(a, b)), b);
            expectNear(matmul(triu(a), solveTriangular(a, b, Triangle::Upper)), b);
            expectNear(matmul(inv(a), a), eye(n, dtype));
            const Eigensystem hermitian = eigh(definite);
            expectNear(matmul(definite, hermitian.vectors),
                       hermitian.vectors * expandDims(hermitian.values, -2));
            expectNear(eigvalsh(definite), hermitian.values);
            const auto [values, vectors] = eig(a);
            expectNear(matmul(a, vectors), vectors * expandDims(values, -2));
            expectNear(prod(eigvals(a / 8), -1), det(a / 8));
        }
    }
}

TEST(Linalg, FactorsOfOblongMatricesMultiplyBack) {
    for (const DType dtype : inexactTypes) {
        for (const Shape& shape : {Shape{2, 6, 3}, Shape{18, 21}, Shape{3, 0}}) {
            SCOPED_TRACE(toString(dtype) + toString(shape));
            const NDArray a = noise(shape, dtype);
            const auto [order, l, u] = lu(a);
            expectNear(matmul(l, u), gather(a, expandDims(order, -1), -2));
            for (const Factors factors : {Factors::Reduced, Factors::Complete}) {
                const auto [q, r] = qr(a, factors);
                expectNear(matmul(q, triu(r)), a);
                expectNear(matmul(adjointOf(q), q), eye(q.shape()[-1], dtype));
                const Svd parts = svd(a, factors);
                const Slice kept{0, parts.s.shape()[-1]};
                expectNear(matmul(slice(parts.u, kept, -1) * expandDims(svdvals(a), -2),
                                  slice(parts.vh, kept, -2)),
                           a);
            }
            expectNear(matmul(a, matmul(pinv(a), a)), a);
        }
    }
}

// Ranks from 0 up, equal singular values, and sizes whose squares leave the range.
TEST(Linalg, SmallFactorsAreUnitaryForAnyRankAndScale) {
    std::uint64_t seed = 0;
    for (const DType dtype : inexactTypes) {
        const double huge = finfo(dtype).max / 1024;
        for (std::int64_t trial = 0; trial < 60; ++trial) {
            const std::int64_t m = 1 + trial % 5;
            const std::int64_t n = 1 + trial / 5 % 4;
            const std::int64_t rank = trial % 7 % 4;
            const double scale = std::array{1.0, huge, 1 / huge}.at(++seed % 3);
            SCOPED_TRACE(toString(dtype) + " " + std::to_string(trial));
            const NDArray a = trial % 11 == 0 ? eye(m, n, 0, dtype)
                                              : matmul(noise({m, rank}, dtype, seed),
                                                       noise({rank, n}, dtype, seed + 1000));
            const auto expectUnitary = [&](const NDArray& q) {
                expectNear(matmul(adjointOf(q), q), eye(q.shape()[1], dtype));
            };
            const auto [q, r] = qr(a * scale, Factors::Complete);
            expectUnitary(q);
            expectNear(matmul(q, r * (1 / scale)), a);

            const auto [u, s, vh] = svd(a * scale);
            const Slice kept{0, s.size()};
            expectUnitary(u);
            expectUnitary(vh);
            expectNear(matmul(slice(u, kept, 1) * (s / scale), vh[kept]), a);
            EXPECT_TRUE(all(diff(s) <= 0).item<bool>());

            const NDArray hermitian = matmul(a, adjointOf(a)) - eye(m, dtype);
            const auto [values, vectors] = eigh(hermitian * scale);
            expectUnitary(vectors);
            expectNear(matmul(vectors * (values / scale), adjointOf(vectors)), hermitian);
            EXPECT_TRUE(all(diff(values) >= 0).item<bool>());
        }
    }
}

TEST(Linalg, KeepsTheSmallValuesOfAGradedMatrix) {
    const NDArray a = array({{1e20, 0.0, 0.0}, {0.0, 2.0, 1.0}, {0.0, 1.0, 2.0}});
    EXPECT_TRUE(allClose(eigvalsh(a), array({1.0, 3.0, 1e20}), 1e-14));
    EXPECT_TRUE(allClose(svdvals(a), array({1e20, 3.0, 1.0}), 1e-14));
}

TEST(Linalg, FactorsAMatrixOnceForAllItsRightSides) {
    const NDArray a = (noise({2, 1, 40, 40}, DType::Float64) + eye(40) * 20).setRequiresGrad();
    const NDArray b = noise({1000, 40, 1}, DType::Float64, 2);
    // One matrix for each right side would take 25 MB.
    const WorkspaceScope scope{{.memoryLimit = 20 << 20}, "sides"};
    const NDArray x = solve(a, b);
    const LeastSquares fit = lstsq(a, b);
    sum(x + fit.solution).backward();
    expectNear(matmul(a(1, 0), x[1]), b);
    expectNear(fit.solution, x);
    EXPECT_EQ(fit.residuals.shape(), (Shape{2, 1000, 1}));
    EXPECT_VALUES(fit.rank, 40, 40);
    expectNear(fit.singularValues, svdvals(a));
}

TEST(Linalg, GivesTheValuesOfTextbookExamples) {
    const NDArray a = array({{4, 12, -16}, {12, 37, -43}, {-16, -43, 98}});
    EXPECT_VALUES(cholesky(a), 2, 0, 0, 6, 1, 0, -8, 5, 3);
    EXPECT_TRUE(test::hasValues(det(a), {36}, 1e-12));
    EXPECT_VALUES(det(array({{0.0, 1.0}, {1.0, 0.0}})), -1);
    EXPECT_VALUES(det(zeros({0, 0})), 1);
    EXPECT_VALUES(slogdet(ones({2, 2})).logAbsDet, -HUGE_VAL);
    EXPECT_VALUES(matrixPower(array({{1, 1}, {1, 0}}), 10), 89, 55, 55, 34);
    EXPECT_VALUES(matrixRank(outer(arange(1.0, 5), arange(1.0, 4))), 1);
    EXPECT_TRUE(test::hasValues(
        lstsq(array({{1, 1}, {1, 2}, {1, 3}, {1, 4}}), array({6, 5, 7, 10})).solution, {3.5, 1.4},
        1e-12));
    EXPECT_EQ(eigvals(array({{0.0, -1.0}, {1.0, 0.0}})).toVector<Complex>(),
              (std::vector{Complex{0, 1}, Complex{0, -1}}));
    EXPECT_TRUE(test::hasValues(vectorNorm(array({3e30f, 3e30f}), 3), {3e30 * std::cbrt(2)}, 1e-6));
    EXPECT_EQ(inv(eye(2, DType::Float16)).dtype(), DType::Float16);
}

TEST(Linalg, NamesTheMatrixOfABatchThatFails) {
    for (const std::int64_t n : {3, 20}) {
        const NDArray a = broadcastTo(eye(n), {2, 3, n, n}).dup();
        a(1, 2, 1, 1).assign(0);
        EXPECT_ERROR(inv(a), Error, "inv: the matrix at index (1, 2) of the batch is singular");
        EXPECT_ERROR(solveTriangular(a[1], ones({n}), Triangle::Lower), Error,
                     "index 2 of the batch is singular");
        EXPECT_ERROR(cholesky(a(1, 2)), Error, "cholesky: the matrix is not positive definite");
        a(0, 1, 1, 0).assign(NAN);
        EXPECT_ERROR(cholesky(a), Error, "(0, 1) of the batch is not positive definite");
        EXPECT_ERROR(svd(a), Error, "(0, 1) of the batch has NaN or infinity");
        EXPECT_ERROR(eigh(a), Error, "has NaN or infinity");
        EXPECT_ERROR(eig(a), Error, "has NaN or infinity");
        EXPECT_TRUE(any(isNan(qr(a).r)).item<bool>());
        EXPECT_TRUE(all(isFinite(eigvalsh(a, Triangle::Upper))).item<bool>());
    }
}

TEST(Linalg, RefusesShapesThatDoNotSuit) {
    EXPECT_ERROR(inv(ones({2, 3})), Error, "square");
    EXPECT_ERROR(cholesky(ones({2, 3})), Error, "square");
    EXPECT_ERROR(det(ones({2, 3})), Error, "square");
    EXPECT_ERROR(qr(ones({3})), Error, "needs matrices");
    EXPECT_ERROR(solve(ones({5, 3, 3}), ones({5, 3})), Error, "add a last axis");
    EXPECT_ERROR(solve(ones({5, 3, 3}), ones({4, 3, 1})), Error, "broadcast");
    EXPECT_ERROR(pinv(eye(2), -1), Error, "tolerance");
    EXPECT_ERROR(svd(broadcastTo(ones({}), {20000, 2})), Error, "2^28");
    EXPECT_ERROR(cross(ones({2}), ones({2})), Error, "length 3");
}

}  // namespace
}  // namespace nd::linalg
