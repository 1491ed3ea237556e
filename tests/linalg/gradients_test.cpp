// Against central differences.

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/gradients.hpp"

namespace nd::linalg {
namespace {

using test::expectRightGradients;

NDArray leaf(const Shape& shape, std::uint64_t seed = 1) {
    return Generator{seed}.normal(shape, 0, 1, DType::Float64).setRequiresGrad();
}

NDArray definiteFrom(const NDArray& x) {
    return matmul(x, matrixTranspose(x)) + eye(x.shape()[-2], x.dtype());
}

NDArray partsOf(const NDArray& z) {
    return stack({real(z), imag(z)});
}

const std::vector<Shape> anyShapes{{2, 4, 4}, {5, 3}, {3, 5}};

TEST(LinalgGradients, OfFactorsOfSymmetricMatrices) {
    for (const Shape& shape : {Shape{2, 4, 4}, Shape{18, 2}}) {
        const NDArray x = leaf(shape);
        for (const Triangle triangle : {Triangle::Lower, Triangle::Upper}) {
            expectRightGradients({x}, [&] { return cholesky(definiteFrom(x), triangle); });
        }
    }
    const NDArray x = leaf({2, 4, 4});
    expectRightGradients({x}, [&] { return eigvalsh(definiteFrom(x)); });
    expectRightGradients({x}, [&] {
        const auto [values, vectors] = eigh(definiteFrom(x), Triangle::Upper);
        return square(vectors) * expandDims(values, -2);
    });
}

TEST(LinalgGradients, OfFactorsOfAnyMatrices) {
    for (const Shape& shape : anyShapes) {
        SCOPED_TRACE(toString(shape));
        const NDArray a = leaf(shape);
        expectRightGradients({a}, [&] { return lu(a).l; });
        expectRightGradients({a}, [&] { return lu(a).u; });
        expectRightGradients({a}, [&] { return qr(a).q; });
        expectRightGradients({a}, [&] { return qr(a).r; });
        expectRightGradients({a}, [&] { return qr(a, Factors::Complete).r; });
        expectRightGradients({a}, [&] { return svdvals(a); });
        expectRightGradients({a}, [&] { return square(svd(a, Factors::Reduced).u); });
        expectRightGradients({a}, [&] { return square(svd(a, Factors::Reduced).vh); });
    }
}

TEST(LinalgGradients, OfEigenvaluesAndTheirVectors) {
    const NDArray a = leaf({2, 4, 4});
    const NDArray b = leaf({2, 4, 4}, 2);
    expectRightGradients({a}, [&] { return partsOf(eigvals(a)); });
    expectRightGradients({a}, [&] { return partsOf(square(eig(a).vectors)); });
    expectRightGradients({a, b}, [&] {
        const auto [values, vectors] = eig(makeComplex(a, b));
        return partsOf(square(vectors) * expandDims(values, -2));
    });
}

TEST(LinalgGradients, OfComplexSolutions) {
    const NDArray a = leaf({3, 3});
    const NDArray b = leaf({3, 3}, 2);
    expectRightGradients({a, b},
                         [&] { return partsOf(solve(makeComplex(a, b), makeComplex(b, 1))); });
    expectRightGradients(
        {a, b}, [&] { return partsOf(solveTriangular(makeComplex(a, b), b, Triangle::Upper)); });
}

TEST(LinalgGradients, OfSolutions) {
    const NDArray a = leaf({2, 4, 4});
    const NDArray one = leaf({4, 4}, 3);
    for (const NDArray& b : {leaf({4}, 2), leaf({3, 1, 4, 2}, 2)}) {
        expectRightGradients({a, b}, [&] { return solve(a, b); });
        expectRightGradients({one, b}, [&] { return solve(one, b); });
        expectRightGradients({a, b}, [&] { return solveTriangular(a + 3, b, Triangle::Upper); });
        expectRightGradients(
            {a, b}, [&] { return solveTriangular(a, b, Triangle::Lower, Diagonal::Unit); });
    }
    expectRightGradients({a}, [&] { return inv(a); });
    expectRightGradients({a}, [&] { return matrixPower(a, -3); });
}

TEST(LinalgGradients, OfLeastSquaresWithEqualSingularValuesToo) {
    for (const Shape& shape : anyShapes) {
        const NDArray b = leaf({shape[-2], 2}, 2);
        const NDArray identity = eye(shape[-2], shape[-1], 0, DType::Float64).setRequiresGrad();
        for (const NDArray& a : {leaf(shape), identity}) {
            expectRightGradients({a}, [&] { return pinv(a); });
            expectRightGradients({a, b}, [&] { return lstsq(a, b).solution; });
            expectRightGradients(
                {a, b}, [&] { return lstsq(a, stack({b, b * b})).residuals + sum(a) * sum(b); });
        }
    }
}

TEST(LinalgGradients, OfDeterminantsOfSingularMatricesToo) {
    const NDArray a = leaf({2, 4, 4});
    expectRightGradients({a}, [&] { return det(a); }, 2);
    expectRightGradients({a}, [&] { return slogdet(a).logAbsDet; });
    const NDArray singular = array({{1.0, 2.0}, {2.0, 4.0}}).setRequiresGrad();
    det(singular).backward();
    EXPECT_TRUE(test::hasValues(singular.grad(), {4, -2, -2, 1}, 1e-14));
    const NDArray nearly = (reshape(arange(1.0, 10), {3, 3}) / 10).setRequiresGrad();
    const NDArray second = gradientOf(gradientOf(det(nearly), nearly)(0, 0), nearly);
    EXPECT_TRUE(
        test::isNear(second, array({{0.0, 0.0, 0.0}, {0.0, 0.9, -0.8}, {0.0, -0.6, 0.5}}), 1e-14));
    EXPECT_ERROR(sum(second).backward(), Error, "Only slogdet has a third derivative");
    const NDArray huge = (eye(2) * 1e20).setRequiresGrad();
    det(huge).backward();
    EXPECT_TRUE(test::isNear(huge.grad(), huge));
}

TEST(LinalgGradients, AreNanForTheVectorsOfARepeatedValueAlone) {
    const NDArray a = diag(array({1.0, 1.0, 2.0})).setRequiresGrad();
    const NDArray vectors = eigh(a).vectors;
    EXPECT_TRUE(all(isFinite(gradientOf(vectors(0, 2), a))).item<bool>());
    EXPECT_TRUE(any(isNan(gradientOf(sum(square(vectors)), a))).item<bool>());
}

TEST(LinalgGradients, OfNorms) {
    const NDArray a = leaf({2, 3, 4});
    for (int order = 0; order <= static_cast<int>(MatrixNorm::MinRowSum); ++order) {
        expectRightGradients({a}, [&] { return matrixNorm(a, static_cast<MatrixNorm>(order)); });
    }
    for (const double order : {1.0, 3.5, -2.0, HUGE_VAL}) {
        expectRightGradients({a}, [&] { return vectorNorm(a, order, -1); });
    }
}

TEST(LinalgGradients, AreRefusedWhereThereAreNone) {
    const NDArray a = leaf({4, 2});
    EXPECT_ERROR(sum(svd(a).u).backward(), Error, "reduced");
    EXPECT_ERROR(sum(qr(a, Factors::Complete).q).backward(), Error, "reduced");
    const NDArray z = makeComplex(leaf({2, 2}), 1);
    EXPECT_ERROR(qr(z), Error, "has none");
    EXPECT_ERROR(det(z), Error, "has none");
    EXPECT_ERROR(pinv(z), Error, "has none");
}

TEST(FourierGradients, OfEachKindForEvenAndOddLengths) {
    for (const std::int64_t length : {5, 6}) {
        const NDArray x = leaf({length, 2});
        const NDArray y = leaf({length, 2}, 2);
        for (const fft::Options& how :
             {fft::Options{.axis = 0}, {7, 0, fft::Norm::Ortho}, {4, 0, fft::Norm::Forward}}) {
            expectRightGradients({x}, [&] { return partsOf(fft::rfft(x, how)); });
            expectRightGradients({x, y}, [&] { return fft::irfft(makeComplex(x, y), how); });
            expectRightGradients({x, y}, [&] { return partsOf(fft::fft(makeComplex(x, y), how)); });
            expectRightGradients({x}, [&] { return abs(fft::ifft(x, how)); });
        }
    }
}

}  // namespace
}  // namespace nd::linalg
