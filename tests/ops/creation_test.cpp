// Arrays made from numbers, from the caller's memory and from random streams.

#include <memory>
#include <set>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/thread_limit.hpp"

namespace nd::test {
namespace {

TEST(Creation, TakesTheDtypeOfTheValueOrElseFloat32) {
    for (const NDArray& x : {empty({1}), zeros({1}), ones({1}, Device::cpu()), eye(1),
                             linspace(0, 1, 2), full({1}, 1.0f), array({1.0f})}) {
        EXPECT_EQ(x.dtype(), DType::Float32);
    }
    EXPECT_EQ(full({1}, 1.0).dtype(), DType::Float64);
    EXPECT_EQ(full({1}, 1).dtype(), DType::Int32);
    EXPECT_EQ(full({1}, 1U).dtype(), DType::Int64);
    EXPECT_EQ(full({1}, true).dtype(), DType::Bool);
    EXPECT_EQ(array({Float16{1}}).dtype(), DType::Float16);
}

TEST(Creation, FillsMemoryThatAnEarlierCycleUsed) {
    for (int cycle = 0; cycle < 3; ++cycle) {
        const WorkspaceScope scope{"reused"};
        const NDArray x = eye(2);
        EXPECT_VALUES(x, 1, 0, 0, 1);
        x.assign(9);
    }
}

TEST(Array, CopiesItsValuesInRowMajorOrder) {
    std::vector values{1, 2, 3, 4, 5, 6};
    const NDArray x = array(values, {2, 3});
    values[3] = 0;
    EXPECT_VALUES(x[1], 4, 5, 6);
    EXPECT_TRUE(arrayEqual(x, array({{1, 2, 3}, {4, 5, 6}})));
    EXPECT_EQ(array(std::vector{true, false}).toVector<bool>(), (std::vector{true, false}));
    EXPECT_EQ(array(std::vector<float>{}).shape(), Shape{0});
    EXPECT_ERROR(array(values, {2, 2}), Error, "array: 6 values do not fill the shape (2, 2)");
    EXPECT_ERROR(array({{1, 2}, {3, 4, 5}}), Error, "there are rows of 2 and of 3");
}

TEST(Arange, StopsBeforeItsEnd) {
    EXPECT_VALUES(arange(3), 0, 1, 2);
    EXPECT_VALUES(arange(1, 7, 3), 1, 4);
    EXPECT_VALUES(arange(1, 0, -0.5), 1, 0.5);
    EXPECT_EQ(arange(-3).size(), 0);
    EXPECT_EQ(arange(0.0, 1.0, -1.0).size(), 0);
    EXPECT_EQ(arange(0.0f, 0.3f, 0.1f).size(), 3);
    EXPECT_EQ(arange(INT64_MIN, INT64_MAX, INT64_MAX).toVector<std::int64_t>(),
              (std::vector<std::int64_t>{INT64_MIN, -1, INT64_MAX - 1}));
}

TEST(Arange, HasTheWidestFloatingTypeOfItsArguments) {
    EXPECT_EQ(arange(std::int8_t{2}).dtype(), DType::Int64);
    EXPECT_EQ(arange(0, 2.0f).dtype(), DType::Float32);
    EXPECT_EQ(arange(0, 2.0f, 1.0).dtype(), DType::Float64);
}

TEST(Arange, HoldsItsStartHoweverLargeTheStep) {
    EXPECT_VALUES(arange(2.0, 3.0, INFINITY), 2);
    EXPECT_VALUES(arange(0.0f, 1e-30f, 1e30f), 0);
    EXPECT_EQ(arange(2.0, 1.0, INFINITY).size(), 0);
}

TEST(Arange, RefusesARangeThatCannotBeCounted) {
    EXPECT_ERROR(arange(0, 1, 0), Error, "arange: the step must not be 0");
    EXPECT_ERROR(arange(NAN), Error, "arange: cannot count");
    EXPECT_ERROR(arange(INFINITY), Error, "arange: cannot count");
    EXPECT_ERROR(arange(INT64_MIN, INT64_MAX), Error, "overflows 64 bits");
}

TEST(Linspace, HitsBothEndsExactly) {
    const NDArray x = linspace(0.1, 0.7, 50, DType::Float64);
    EXPECT_VALUES(x[0], 0.1);
    EXPECT_VALUES(x[-1], 0.7);
    EXPECT_VALUES(linspace(2, 3, 1), 2);
    EXPECT_EQ(linspace(2, 3, 0).size(), 0);
    EXPECT_VALUES(linspace(1, -2, 3, DType::Int32), 1, -1, -2);
}

TEST(Wrap, SharesTheCallersMemoryInAnyLayout) {
    std::array memory{0.0f, 1.0f, 2.0f, 3.0f};
    const NDArray x = wrap(&memory[1], {2, 2}, Strides{-1, 2});
    EXPECT_VALUES(x, 1, 3, 0, 2);
    x(1, 0).assign(9);
    EXPECT_EQ(memory[0], 9);
}

TEST(Wrap, HoldsTheOwnerUntilTheLastViewGoes) {
    auto owner = std::make_shared<int>(4);
    const std::weak_ptr<int> watcher = owner;
    NDArray view = wrap(owner.get(), {1}, owner)[0];
    owner.reset();
    EXPECT_VALUES(view, 4);
    view = {};
    EXPECT_TRUE(watcher.expired());
}

TEST(Wrap, RefusesWhatCouldNotBeReadOrWrittenSafely) {
    const std::array memory{1.0f, 2.0f};
    EXPECT_ERROR(wrap(memory.data(), {2}) += 1, Error, "read-only");
    EXPECT_ERROR(wrap(static_cast<float*>(nullptr), {2}), Error, "wrap: the pointer is null");
    EXPECT_ERROR(wrap(memory.data(), {2}, Strides{1, 1}), Error, "differ in length");
    EXPECT_ERROR(wrap(memory.data(), {2}, Strides{INT64_MIN}), Error, "too large");
    EXPECT_EQ(wrap(static_cast<float*>(nullptr), {0, 2}).size(), 0);
}

// The streams are seeded, so these checks cannot fail by chance. Each bound on a statistic is five
// standard errors.
constexpr int count = 200'000;
const double standardError = 1 / std::sqrt(count);

double valueOf(const NDArray& x) {
    return x.item<double>();
}

NDArray drawOfEachKind(Generator& generator, int size) {
    return concatenate({generator.uniform({size}), generator.normal({size}, 0, 1, DType::Float64),
                        generator.integers({size}, 0, 1000), generator.permutation(100)});
}

TEST(Generator, DrawsUniformValuesFromAHalfOpenRangeInEachDtype) {
    for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64}) {
        SCOPED_TRACE(toString(dtype));
        const NDArray x = astype(Generator{1}.uniform({count}, -1, 1, dtype), DType::Float64);
        EXPECT_GE(valueOf(min(x)), -1);
        EXPECT_LT(valueOf(max(x)), 1);
        EXPECT_NEAR(valueOf(mean(x)), 0, 5 * std::sqrt(1.0 / 3) * standardError);
        EXPECT_NEAR(valueOf(var(x)), 1.0 / 3, 5 * std::sqrt(4.0 / 45) * standardError);
    }
}

TEST(Generator, DrawsNormalValuesWithTheGivenMoments) {
    for (const DType dtype : {DType::Float16, DType::Float32, DType::Float64}) {
        const NDArray z =
            (astype(Generator{2}.normal({count}, 3, 2, dtype), DType::Float64) - 3) / 2;
        EXPECT_NEAR(valueOf(mean(z)), 0, 5 * standardError);
        EXPECT_NEAR(valueOf(var(z)), 1, 5 * std::sqrt(2) * standardError);
        EXPECT_NEAR(valueOf(mean(power(z, 4))), 3, 5 * std::sqrt(96) * standardError);
    }
}

TEST(Generator, DrawsEachIntegerOfItsRangeEquallyOften) {
    const NDArray x = Generator{3}.integers({count}, -2, 3, DType::Int8);
    EXPECT_TRUE(all((x >= -2) & (x < 3)).item<bool>());
    for (int value = -2; value < 3; ++value) {
        EXPECT_NEAR(valueOf(mean(x == value)), 0.2, 5 * 0.4 * standardError);
    }
    EXPECT_VALUES(max(Generator{3}.integers({count}, 0, 256, DType::UInt8)), 255);
    const NDArray wide = Generator{3}.integers({count}, INT64_MIN, INT64_MAX);
    EXPECT_NEAR(valueOf(mean(wide < 0)), 0.5, 5 * 0.5 * standardError);
}

TEST(Generator, DrawsEveryPermutation) {
    Generator generator{4};
    std::set<std::vector<int>> seen;
    for (int i = 0; i < 500; ++i) {
        seen.insert(generator.permutation(4).toVector<int>());
    }
    EXPECT_EQ(seen.size(), 24);
    EXPECT_TRUE(arrayEqual(sort(generator.permutation(1001)), arange(1001)));
    EXPECT_EQ(generator.permutation(0).size(), 0);
}

TEST(Generator, GoesOnFromItsSeedAndPosition) {
    Generator generator{5};
    const NDArray first = drawOfEachKind(generator, 7);
    Generator resumed{generator.seed(), generator.position()};
    const NDArray second = drawOfEachKind(generator, 7);
    EXPECT_FALSE(arrayEqual(first, second));
    EXPECT_TRUE(arrayEqual(drawOfEachKind(resumed, 7), second));
    Generator again{5};
    EXPECT_TRUE(arrayEqual(drawOfEachKind(again, 7), first));
}

TEST(Generator, GivesTheSameValuesOnAnyNumberOfThreads) {
    const auto drawOn = [](int threads) {
        const ThreadLimit limit{threads};
        Generator generator{6};
        return drawOfEachKind(generator, count + 1);
    };
    EXPECT_TRUE(arrayEqual(drawOn(1), drawOn(3)));
}

TEST(Generator, HasUncorrelatedSplitsSeedsAndCalls) {
    Generator parent{7};
    Generator first = parent.split();
    Generator second = parent.split();
    Generator nested = first.split();
    Generator neighbour{8};
    std::vector<NDArray> rows;
    for (Generator* const stream : {&parent, &parent, &first, &second, &nested, &neighbour}) {
        rows.push_back(stream->normal({count}, 0, 1, DType::Float64));
    }
    const NDArray x = stack(rows);
    const NDArray covariance = matmul(x, transpose(x)) / count;
    EXPECT_LT(valueOf(max(abs(triu(covariance, 1)))), 5 * standardError);
}

TEST(Generator, RefusesBadArgumentsAndStaysWhereItWas) {
    Generator g{9};
    EXPECT_ERROR(g.uniform({1}, 2, 1), Error, "uniform: [2, 1) is not a range of float32");
    EXPECT_ERROR(g.uniform({1}, 0, NAN), Error, "is not a range");
    EXPECT_ERROR(g.uniform({1}, 0, 1e5, DType::Float16), Error, "is not a range of float16");
    EXPECT_ERROR(g.uniform({1}, 0, 1, DType::Int32), Error, "the dtype must be floating");
    EXPECT_ERROR(g.normal({1}, 0, -1), Error, "normal: the mean must be finite");
    EXPECT_ERROR(g.integers({1}, 3, 3), Error, "integers: [3, 3) is not a range");
    EXPECT_ERROR(g.integers({1}, 0, 257, DType::UInt8), Error, "of integers in uint8");
    EXPECT_ERROR(g.permutation(-1), Error, "permutation: the shape (-1,) has a negative length");
    EXPECT_EQ(g.position(), 0);
}

}  // namespace
}  // namespace nd::test
