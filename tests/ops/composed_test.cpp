// Statistics, searches, contractions and distributions. tests/peers/check_numpy.py has far more
// values.

#include <cmath>
#include <functional>
#include <numbers>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/device.hpp"
#include "support/gradients.hpp"

namespace nd {
namespace {

template <class T>
NDArray listed(std::initializer_list<T> values) {
    return array(values, test::device());
}

TEST(Composed, QuantilesLieBetweenTheSortedElements) {
    const NDArray x = listed({4.0, 1.0, 3.0, 10.0});
    EXPECT_VALUES(median(x), 3.5);
    EXPECT_VALUES(quantile(x, listed({0.0, 0.25, 1.0})), 1, 2.5, 10);
    EXPECT_VALUES(quantile(x, 0.25, {}, KeepDims::No, QuantileMethod::Lower), 1);
    EXPECT_VALUES(median(listed({1.0, double{NAN}, 2.0})), NAN);
    EXPECT_VALUES(nanmedian(listed({1.0, double{NAN}, 2.0})), 1.5);
    EXPECT_VALUES(median(listed({1.0, HUGE_VAL, HUGE_VAL})), HUGE_VAL);
    EXPECT_VALUES(median(listed({1.5e308, 1.7e308})), 1.6e308);
    EXPECT_VALUES(median(zeros({0}, test::device())), NAN);
    EXPECT_ERROR(quantile(x, 50), Error, "from 0 to 1");
}

TEST(Composed, NanReductionsLeaveOutNan) {
    const NDArray x = reshape(listed({NAN, -INFINITY, 1.0f, NAN, NAN, NAN}), {2, 3});
    EXPECT_VALUES(nansum(x, 1), -HUGE_VAL, 0);
    EXPECT_VALUES(nanmax(x, 1), 1, NAN);
    EXPECT_VALUES(nanmean(x, 0), NAN, -HUGE_VAL, 1);
    EXPECT_VALUES(nanargmax(x(0, Slice{0, 2})), 1);
    EXPECT_TRUE(test::hasValues(nanstd(listed({1.0f, NAN, 5.0f})), {2}, 1e-7));
    EXPECT_ERROR(nanargmin(x, 1), Error, "nothing but NaN");
}

TEST(Composed, SearchesAndCountsFindEachValue) {
    const NDArray x = listed({3, 1, 3, 0, 1, 3});
    const Unique found = unique(x);
    EXPECT_VALUES(found.values, 0, 1, 3);
    EXPECT_VALUES(found.indices, 3, 1, 0);
    EXPECT_VALUES(found.inverse, 2, 1, 2, 0, 1, 2);
    EXPECT_VALUES(found.counts, 1, 2, 3);
    EXPECT_VALUES(searchsorted(sort(x), listed({-1.0, 1.0, 2.5, double{NAN}}), Side::Right), 0, 3,
                  3, 6);
    EXPECT_VALUES(isin(x, listed({0, 3})), 1, 0, 1, 1, 0, 1);
    EXPECT_VALUES(bincount(x), 1, 2, 0, 3);
    EXPECT_VALUES(histogram(x, 3).counts, 1, 2, 3);
    EXPECT_VALUES(histogram(x, listed({0.5, 1.0, 2.0}), x).counts, 0, 2);
    EXPECT_ERROR(bincount(x - 1), Error, "-1");
    EXPECT_ERROR(histogram(listed({HUGE_VAL})), Error, "finite range");
    EXPECT_ERROR(histogram(x, listed({2, 1})), Error, "does not fall");
}

TEST(Composed, ElementwiseFunctionsHaveTheirSpecialValues) {
    EXPECT_VALUES(hypot(listed({3.0, HUGE_VAL}), listed({4.0, double{NAN}})), 5, HUGE_VAL);
    EXPECT_VALUES(logaddexp(listed({-HUGE_VAL, 1000.0}), -HUGE_VAL), -HUGE_VAL, 1000);
    EXPECT_VALUES(signbit(listed({-0.0f, 0.0f})), 1, 0);
    EXPECT_VALUES(nextafter(listed({1.0f}), 2), 1 + 0x1p-23);
    EXPECT_VALUES(leftShift(listed<std::int8_t>({1, 1, 1}), listed<std::int8_t>({7, 8, -1})), -128,
                  0, 0);
    EXPECT_VALUES(rightShift(listed({-8, -8, 8}), listed({1, 40, 40})), -4, -1, 0);
    EXPECT_TRUE(test::hasValues(arctanh(listed({0.5, 1.0})), {std::log(3) / 2, HUGE_VAL}, 1e-15));
    EXPECT_TRUE(test::hasValues(arccosh(listed({1.25, 0.5})), {std::numbers::ln2, NAN}, 1e-15));
    EXPECT_TRUE(test::hasValues(arcsinh(cbrt(listed({-27.0 / 64}))), {-std::numbers::ln2}, 1e-15));
    EXPECT_ERROR(nextafter(ones({1}, DType::Float16), 2), Error, "float32 or float64");
}

TEST(Composed, AssignAtWritesInPlaceThroughAnyView) {
    const NDArray x = zeros({2, 3}, test::device());
    assignAt(x, {listed({0, -1}), listed({2, 0})}, listed({5, 6}));
    assignAt(transpose(x), {listed({1}), listed({0})}, listed({7}));
    assignAt(x, {listed({1})}, x(Slice{}, Slice{0, 1}) + 1, 1);
    EXPECT_VALUES(x, 0, 1, 5, 6, 7, 0);
    EXPECT_ERROR(assignAt(x, {listed({0, 2})}, listed({9})), Error, "out of range");
    EXPECT_VALUES(place(x, x > 5, listed({-1, -2})), 0, 1, 5, -1, -2, 0);
}

TEST(Composed, EinsumEqualsTheProductsThatItNames) {
    const NDArray a = reshape(arange(6, test::device()), {2, 3});
    EXPECT_VALUES(einsum("ij,kj", {a, a}), 5, 14, 14, 50);
    EXPECT_VALUES(einsum("ii", {einsum("...j,kj->...k", {a, a})}), 55);
    EXPECT_VALUES(tensordot(a, a), 55);
    for (const char* wrong :
         {"ij", "ij,j", "ij,j1", "ij,jk", "ij,kj->ii", "ij,kj->x", "...j,kj->k"}) {
        EXPECT_ERROR(einsum(wrong, {a, a}), Error, "einsum") << wrong;
    }
}

// From left to right, the first product would take 80 GB.
TEST(Composed, AGpuRefusesWhatOnlyTheHostHas) {
    if (const NDArray a = eye(3).to(test::device()); a.device() != Device::cpu()) {
        EXPECT_ERROR(linalg::inv(a), Error, "inv: it runs on the host alone");
        EXPECT_ERROR(fft::rfft(a), Error, "rfft: it runs on the host alone");
        EXPECT_ERROR(astype(a, DType::UInt16), Error, "uint16 are for the host alone");
        EXPECT_ERROR(makeComplex(a, a), Error, "complex64 are for the host alone");
    }
    const NDArray a = reshape(listed({1.0, 2.0, 2.0, 3.0, 0.0, 4.0}), {2, 3});
    EXPECT_VALUES(linalg::trace(a), 1);
    EXPECT_VALUES(linalg::cross(a[0], a[1]), 8, 2, -6);
    EXPECT_VALUES(linalg::vectorNorm(a, 1, -1), 5, 7);
    EXPECT_VALUES(tensordot(a, a), 34);
    EXPECT_VALUES(kron(a[0], a(Slice{}, 0)), 1, 3, 2, 6, 2, 6);
}

TEST(Einsum, ChoosesAnOrderWithSmallProducts) {
    const NDArray tall = ones({100'000, 1}, DType::Float64);
    const NDArray y = einsum("ia,ja,jb->ib", {tall, tall, tall});
    EXPECT_TRUE(arrayEqual(y, tall * 100'000));
}

TEST(Convolve, TakesNoProductBeyondTheEndsOfASignal) {
    const NDArray signal = array({1.0f, -2.0f, 3.0f});
    EXPECT_VALUES(convolve(signal, array({INFINITY, 1.0f})), INFINITY, -INFINITY, INFINITY, 3);
    const NDArray poisoned = correlate(signal, array({NAN, 2.0f}), Overlap::Full);
    EXPECT_EQ(poisoned[0].item<float>(), 2);
    EXPECT_VALUES(isNan(poisoned), false, true, true, true);
}

TEST(Variances, TakeAFractionalCorrection) {
    EXPECT_VALUES(nanvar(array({1.0f, NAN, 2.0f, 6.0f}), {}, KeepDims::No, 1.25), 8);
    EXPECT_VALUES(cov(array({{1.0f, 2.0f, 6.0f}}), 1.25), 8);
}

TEST(ComposedGradients, AgreeWithDifferences) {
    Generator random{1};
    const NDArray a = random.uniform({3, 4}, 0.1, 0.9, DType::Float64).setRequiresGrad();
    const NDArray b = random.normal({4}, 0, 1, DType::Float64).setRequiresGrad();
    const NDArray gaps = where(eye(3, 4, 0, DType::Bool), double{NAN}, 1.0);
    const std::vector<std::function<NDArray()>> functions{
        [&] { return arcsinh(b) * arccosh(a + 1) + arctanh(a) * cbrt(b); },
        [&] { return hypot(a, b) + logaddexp(a, b) + copysign(a, b) + exp2(a) + fmod(b, a); },
        [&] { return logaddexp(b, b * 1); },
        [&] { return cumprod(a, 1) * b; },
        [&] { return quantile(a * b, array({0.2, 0.5}), 1); },
        [&] {
            return nanmean(a * gaps, 0) + nanstd(a * gaps, 0) + nanmedian(a * gaps, 0) +
                   nanmax(a * gaps, 0);
        },
        [&] { return einsum("ij,j,kj,kk->i", {a, b, a, cov(a)}); },
        [&] { return convolve(ravel(a), b) * sum(correlate(b, a[0], Overlap::Same)); },
        [&] { return kron(a, b) * average(b, a[0]); },
        [&] { return interp(a, array({0.0, 0.3, 0.5, 0.8}), b); },
        [&] { return place(diag(b), eye(4, 4, 1, DType::Bool), a(Slice{}, 0)); },
    };
    for (const auto& function : functions) {
        SCOPED_TRACE(&function - functions.data());
        test::expectRightGradients({a, b}, function);
    }
    const NDArray withZero = array({2.0, 0.0, 3.0}).setRequiresGrad();
    sum(cumprod(withZero)).backward();
    EXPECT_VALUES(withZero.grad(), 1, 8, 0);
}

TEST(Distributions, HaveTheirMeansAndVariances) {
    constexpr std::int64_t count = 20'000;
    constexpr double pi = std::numbers::pi;
    Generator random{1};
    const auto check = [&](const NDArray& draws, double expectedMean, double variance) {
        const NDArray x = astype(draws, DType::Float64);
        EXPECT_NEAR(mean(x).item<double>(), expectedMean, 4 * std::sqrt(variance / count));
        EXPECT_NEAR(var(x).item<double>(), variance, variance / 10);
    };
    check(random.exponential({count}, 2), 2, 4);
    check(random.laplace({count}, 1, 2), 1, 8);
    check(random.gumbel({count}, 1, 2), 1 + 2 * std::numbers::egamma, 4 * pi * pi / 6);
    check(random.gamma({count}, 0.5, 2), 1, 2);
    check(random.beta({count}, 2, 3), 0.4, 0.04);
    check(random.beta({count}, 1e-4, 1e-4), 0.5, 0.25);
    check(random.standardT({count}, 10), 0, 1.25);
    check(random.lognormal({count}, 0, 0.5), std::exp(0.125), std::expm1(0.25) * std::exp(0.25));
    check(random.bernoulli({count}, 0.25), 0.25, 0.1875);
    check(random.choice(array({1, 3}), {count}), 2, 1);
    for (const double size : {0.0, 3.0, 1e12}) {
        check(random.poisson({count}, size), size, size);
        check(random.binomial({count}, static_cast<std::int64_t>(size), 0.75), size * 0.75,
              size * 0.1875);
    }
    EXPECT_VALUES(sort(random.choice(arange(4), {4}, Replace::No)), 0, 1, 2, 3);
    EXPECT_ERROR(random.gamma({1}, 0), Error, "above 0");
    EXPECT_ERROR(random.poisson({1}, NAN), Error, "mean");
    EXPECT_ERROR(random.choice(arange(2), {3}, Replace::No), Error, "3 from 2");
}

TEST(Distributions, GiveAnElementTheSameDrawInAnyShape) {
    EXPECT_TRUE(
        arrayEqual(Generator{3}.gamma({9}, 2)[Slice{0, 4}], ravel(Generator{3}.gamma({2, 2}, 2))));
}

}  // namespace
}  // namespace nd
