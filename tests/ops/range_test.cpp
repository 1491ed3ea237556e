// Results that fit their dtype, although a plain formula would overflow, underflow or cancel on the
// way to them. Scaling by a power of two is exact, so each expected value is that of small numbers.

#include <cmath>
#include <limits>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "support/device.hpp"

namespace nd::test {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity();

class Range : public ::testing::TestWithParam<DType> {
protected:
    NDArray of(const std::vector<double>& values, double unit = 1) const {
        return astype(array(values) * unit, dtype).to(device());
    }

    ::testing::AssertionResult is(const NDArray& x, const std::vector<double>& values,
                                  double unit = 1) const {
        return isNear(ravel(x), array(values) * unit, isSingle ? 1e-6 : 1e-14);
    }

    const DType dtype = GetParam();
    const bool isSingle = dtype == DType::Float32;
    const double huge = isSingle ? 0x1p125 : 0x1p1021;  ///< an eighth of the range
    const double tiny = 1 / huge;
    const double rootOfHuge = isSingle ? 0x1p62 : 0x1p510;
};

TEST_P(Range, NormAndDeviationTakeElementsOfAnySize) {
    for (const double unit : {huge, 4 * rootOfHuge, 1.0, 1 / rootOfHuge / 256, tiny}) {
        SCOPED_TRACE(unit);
        EXPECT_TRUE(is(norm(of({3, 4}, unit)), {5}, unit));
        EXPECT_TRUE(is(stddev(of({-7, 7, 7, 7, 7}, unit)), {5.6}, unit));
        EXPECT_TRUE(is(stddev(of({1, 4, 7}, unit), {}, KeepDims::No, 1), {3}, unit));
        const NDArray x = of({3, -4}, unit).setRequiresGrad();
        norm(x).backward();
        EXPECT_TRUE(is(x.grad(), {0.6, -0.8}));
    }
    EXPECT_TRUE(
        is(stddev(of({-1, 1}, 2 * rootOfHuge), {}, KeepDims::No, 1), {std::sqrt(8)}, rootOfHuge));
    EXPECT_VALUES(norm(of({7, 7}, huge)), inf);
}

TEST_P(Range, EachLaneHasAScaleOfItsOwn) {
    for (const std::int64_t length : {4, 100, 90'000}) {
        const double root = std::sqrt(static_cast<double>(length));
        const NDArray units = of({huge / 512, 1, 0, tiny});
        const NDArray columns = asContiguous(broadcastTo(units, {length, 4}));
        for (const NDArray& lengths : {norm(columns, 0), norm(asContiguous(transpose(columns)), 1),
                                       norm(broadcastTo(units, {length, 4}), 0)}) {
            EXPECT_TRUE(is(lengths / where(units == 0, 1, units), {root, root, 0, root}));
        }
        EXPECT_TRUE(is(mean(columns * 1024, 0)[0], {2}, huge));
    }
}

TEST_P(Range, OneTinyElementAmongZerosCounts) {
    for (const std::int64_t lanes : {3, 40, 600}) {
        const NDArray x = zeros({130, lanes + 1}, dtype, device());
        const NDArray expected = zeros({lanes}, dtype, device());
        for (const std::int64_t lane : {std::int64_t{1}, lanes / 2, lanes - 1}) {
            x(lane % 130, lane).assign(-tiny);
            expected[lane].assign(tiny);
        }
        const NDArray part = slice(x, {0, lanes}, 1);
        EXPECT_TRUE(arrayEqual(norm(part, 0), expected));
        EXPECT_TRUE(arrayEqual(norm(asContiguous(part), 0), expected));
        EXPECT_TRUE(arrayEqual(norm(asContiguous(transpose(part)), 1), expected));
    }
}

TEST_P(Range, SumsAndProductsMayPassTheLargestNumberOnTheWay) {
    EXPECT_TRUE(is(mean(of({6, 7, 5}, huge)), {6}, huge));
    EXPECT_TRUE(is(averagePool(reshape(of({6, 7, 5}, huge), {1, 1, 3}), {.size = 3}), {6}, huge));
    EXPECT_TRUE(is(sum(of({6, 7, -5, -7}, huge)), {1}, huge));
    EXPECT_TRUE(is(var(of({-3, 3, -3, 3}, rootOfHuge)), {9}, rootOfHuge * rootOfHuge));
    std::vector<double> factors(24, huge);
    factors.resize(48, tiny);
    EXPECT_VALUES(prod(of(factors)), 1);
    EXPECT_VALUES(prod(flip(of(factors), 0)), 1);
    EXPECT_VALUES(sum(of({7, 7}, huge)), inf);
    EXPECT_VALUES(sum(of({7, 7, -inf}, huge)), -inf);
}

TEST_P(Range, EqualElementsHaveNoSpread) {
    for (const double value : {1000.1, 1.1e10, 7.7 * huge, 3.3 * tiny}) {
        for (const int count : {3, 15, 49, 1001}) {
            SCOPED_TRACE(::testing::Message() << count << " of " << value);
            const NDArray x = of(std::vector<double>(static_cast<std::size_t>(count), value));
            EXPECT_VALUES(var(x), 0);
            EXPECT_VALUES(stddev(x), 0);
            EXPECT_VALUES(max(abs(layerNorm(x, {}, {}))), 0);
        }
    }
}

TEST_P(Range, LayerNormTakesElementsOfAnySize) {
    for (const double unit : {huge, 4 * rootOfHuge, 1.0, tiny * 256}) {
        SCOPED_TRACE(unit);
        const NDArray x = of({5, 7, 5, 7}, unit).setRequiresGrad();
        const NDArray y = layerNorm(x, {}, {}, unit > 1 ? 1e-5 : 0);
        EXPECT_TRUE(is(y, {-1, 1, -1, 1}));
        y.backward(of({4, 0, 0, 0}));
        EXPECT_TRUE(is(x.grad(), {2, 0, -2, 0}, 1 / unit));
    }
}

TEST_P(Range, AnglesHaveTheirSlopesAtAnyRadius) {
    for (const double unit : {4 * rootOfHuge, 1 / rootOfHuge / 65536}) {
        const NDArray point = of({3, 4}, unit).setRequiresGrad();
        arctan2(point[0], point[1]).backward();
        EXPECT_TRUE(is(point.grad(), {0.16, -0.12}, 1 / unit));
    }
}

INSTANTIATE_TEST_SUITE_P(Table, Range, ::testing::Values(DType::Float32, DType::Float64),
                         [](const auto& test) { return toString(test.param); });

TEST(WideIntegers, KeepTheirDigitsInFloatingResults) {
    const NDArray seconds = array({std::int64_t{1'700'000'001}, std::int64_t{1'700'000'004}});
    for (const NDArray& t : {seconds, astype(seconds, DType::Int32)}) {
        EXPECT_VALUES(mean(t), 1'700'000'002.5);
        EXPECT_VALUES(var(t), 2.25);
        EXPECT_VALUES(t - 1.7e9, 1, 4);
        EXPECT_VALUES(t / 2, 850'000'000.5, 850'000'002);
        EXPECT_VALUES(layerNorm(t, {}, {}, 0), -1, 1);
        EXPECT_VALUES(maxPool(reshape(t, {1, 1, 2}), {.size = 2}), 1'700'000'004);
        EXPECT_EQ((t * ones({1})).dtype(), DType::Float32);
    }
}

NDArray halves(const std::vector<double>& values) {
    return astype(array(values), DType::Float16);
}

TEST(SixteenBits, HoldNoConstant) {
    EXPECT_VALUES(halves({0.5}) * 100'000, 49'984);  // the nearest to 50,000, with ties to even
    EXPECT_VALUES(halves({32'768}) / 131'072, 0.25);
    EXPECT_VALUES(halves({4096}) * 0x1p-30, 0x1p-18);
    EXPECT_VALUES(halves({2048}) - 2049, -1);
}

TEST(SixteenBits, HoldNoPartOfAGradient) {
    const auto slope = [](NDArray (*function)(const NDArray&), double at, double weight) {
        const NDArray x = halves({at}).setRequiresGrad();
        function(x).backward(halves({weight}));
        return x.grad();
    };
    const auto expect = [](const NDArray& got, double wanted) {
        EXPECT_TRUE(isNear(got, array({wanted}), 2e-3));
    };
    using Array = const NDArray&;
    expect(slope([](Array x) { return sigmoid(x); }, 9, 1), 1 / (2 + 2 * std::cosh(9)));
    expect(slope([](Array x) { return tanh(x); }, 4.5, 1), std::pow(std::cosh(4.5), -2));
    expect(slope([](Array x) { return arctan(x); }, 300, 1000), 1000.0 / 90'001);
    expect(slope([](Array x) { return reciprocal(x); }, 0x1p-10, 0x1p-10), -1024);
    expect(slope([](Array x) { return 60'000 / x; }, 100, 100), -600);
}

// In float16, 2048 + 1 is 2048.
TEST(SixteenBits, HoldNoSumOfGradients) {
    const NDArray leaf = halves({1, 1}).setRequiresGrad();
    for (const NDArray& x : {leaf, leaf * 1}) {
        NDArray total = sum(astype(x, DType::Float32)) * 2048;
        for (int i = 0; i < 4; ++i) {
            total = sum(x) + x[1] + total + sum(x) + take(x, array({1}))[0];
        }
        leaf.zeroGrad();
        (total + x[0] * 2048 - x[0] * 2048).backward();
        EXPECT_VALUES(leaf.grad(), 2056, 2064);
    }
}

TEST(Linspace, SpansADistanceThatOverflows) {
    EXPECT_VALUES(linspace(-0x1p1023, 0x1p1023, 5, DType::Float64), -0x1p1023, -0x1p1022, 0,
                  0x1p1022, 0x1p1023);
}

TEST(SixteenBits, HoldNoLogProbabilityOfALoss) {
    const NDArray logits = reshape(halves({-49'152, 49'152, 0, 49'152}), {2, 2});
    EXPECT_VALUES(crossEntropy(logits, array({0, 1})), 49'152);
    EXPECT_VALUES(var(halves({-200, 200, -200, 200})), 40'000);
    EXPECT_VALUES(norm(halves({3000, 4000})), 5000);
}

}  // namespace
}  // namespace nd::test
