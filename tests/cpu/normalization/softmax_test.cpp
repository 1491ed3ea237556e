#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "cpu/kernel_support.hpp"
#include "cpu/kernels.hpp"
#include "cpu/test_array.hpp"
#include "support/thread_limit.hpp"

namespace nd::test {
namespace {

using detail::Lanes;
using detail::SoftmaxKind;

constexpr Value infinity = std::numeric_limits<Value>::infinity();

// Multiples of 2^-10, whose differences are exact, so that only the kernel's own error is measured.
TestArray logits(DType dtype, Lanes lanes, Value centre = 0) {
    TestArray in{Role::Input, dtype, {lanes.outer, lanes.length, lanes.inner}};
    std::minstd_rand random{1};
    for (std::int64_t i = 0; i < in.size(); ++i) {
        in.set(i, centre + static_cast<Value>(random() % 16384) / 1024);
    }
    return in;
}

Lanes lanesOf(const TestArray& array) {
    return {array.shape()[0], array.shape()[1], array.shape()[2]};
}

std::vector<Value> exactSoftmax(SoftmaxKind kind, const TestArray& in) {
    const std::int64_t length = lanesOf(in).length;
    const std::int64_t inner = lanesOf(in).inner;
    std::vector<Value> values = in.values();
    for (std::int64_t lane = 0; lane < lanesOf(in).outer * inner; ++lane) {
        const auto at = [&](std::int64_t i) -> Value& {
            return values[(lane / inner * length + i) * inner + lane % inner];
        };
        Value maximum = -infinity;
        for (std::int64_t i = 0; i < length; ++i) {
            maximum = std::max(maximum, at(i));
        }
        Value sum = 0;
        for (std::int64_t i = 0; i < length; ++i) {
            sum += std::exp(at(i) - maximum);
        }
        for (std::int64_t i = 0; i < length; ++i) {
            const Value shifted = at(i) - maximum;
            at(i) = kind == SoftmaxKind::Log ? shifted - std::log(sum) : std::exp(shifted) / sum;
        }
    }
    return values;
}

TestArray run(SoftmaxKind kind, TestArray& in) {
    TestArray out{Role::Output, in.compact().dtype, in.shape()};
    detail::cpu::softmax(kind, lanesOf(in), in.compact(), out.compact().data);
    return out;
}

// The exponential, the sum and the scaling come to 6 epsilons. That error is relative, but for a
// logarithm it is absolute below 1.
void expectAccurate(TestArray in) {
    const Value tolerance = 6 * (in.compact().dtype == DType::Float32 ? 0x1p-23L : 0x1p-52L);
    for (const SoftmaxKind kind : {SoftmaxKind::Plain, SoftmaxKind::Log}) {
        const std::vector<Value> exact = exactSoftmax(kind, in);
        const Value smallestScale = kind == SoftmaxKind::Log ? 1 : 0;
        onEachTarget([&] {
            const TestArray out = run(kind, in);
            std::vector<Value> accepted = out.values();
            for (std::size_t i = 0; i < exact.size(); ++i) {
                const Value allowed = tolerance * std::max(std::abs(exact[i]), smallestScale);
                if (!std::isfinite(exact[i]) || !(std::abs(accepted[i] - exact[i]) <= allowed)) {
                    accepted[i] = exact[i];
                }
            }
            EXPECT_TRUE(out.holds(accepted));
        });
    }
}

class Softmax : public testing::TestWithParam<DType> {};

TEST_P(Softmax, IsAccurateOnRowsOfAnyLength) {
    for (std::int64_t length = 1; length <= 70; ++length) {
        expectAccurate(logits(GetParam(), {length % 19 + 1, length, 1}));
    }
    expectAccurate(logits(GetParam(), {131, 10, 1}));
    expectAccurate(logits(GetParam(), {2, 1031, 1}));
}

TEST_P(Softmax, IsAccurateAlongAnInnerAxis) {
    for (const std::int64_t inner : {2, 3, 8, 17, 67, 531}) {
        for (const std::int64_t length : {1, 5, inner < 100 ? 70 : 9}) {
            expectAccurate(logits(GetParam(), {2, length, inner}));
        }
    }
}

TEST_P(Softmax, StaysAccurateOnLongLanes) {
    expectAccurate(logits(GetParam(), {1, 40'001, 1}));
    expectAccurate(logits(GetParam(), {1, 10'001, 2}));
}

TEST_P(Softmax, NeitherOverflowsNorUnderflowsOnLargeLogits) {
    for (const Lanes lanes : {Lanes{3, 5, 1}, Lanes{3, 45, 1}, Lanes{1, 5, 11}}) {
        expectAccurate(logits(GetParam(), lanes, 5000));
        expectAccurate(logits(GetParam(), lanes, -5000));
    }
}

TEST_P(Softmax, KeepsNanAndInfinityToTheirOwnLanes) {
    for (const Lanes lanes : {Lanes{9, 5, 1}, Lanes{9, 45, 1}, Lanes{1, 5, 9}}) {
        const std::int64_t nextLane = lanes.inner == 1 ? lanes.length : 1;
        for (std::int64_t i = 0; i < lanes.length; i += 4) {
            TestArray in = logits(GetParam(), lanes);
            in.set(1 * nextLane + i * lanes.inner, std::numeric_limits<Value>::quiet_NaN());
            in.set(3 * nextLane + i * lanes.inner, infinity);
            in.set(5 * nextLane + i * lanes.inner, -infinity);
            for (std::int64_t j = 0; j < lanes.length; ++j) {
                in.set(7 * nextLane + j * lanes.inner, -infinity);
            }
            expectAccurate(in);
        }
    }
}

TEST_P(Softmax, GivesTheSameBitsOnAnyNumberOfThreads) {
    for (const Lanes lanes : {Lanes{3001, 10, 1}, Lanes{31, 1001, 1}, Lanes{2, 37, 601}}) {
        TestArray in = logits(GetParam(), lanes);
        const ThreadLimit one{1};
        const std::vector<Value> expected = run(SoftmaxKind::Plain, in).values();
        const ThreadLimit three{3};
        EXPECT_TRUE(run(SoftmaxKind::Plain, in).holds(expected));
    }
}

TEST_P(Softmax, TouchesNothingForAnEmptyShape) {
    for (const Lanes lanes : {Lanes{0, 3, 1}, Lanes{3, 0, 1}, Lanes{3, 3, 0}}) {
        detail::cpu::softmax(SoftmaxKind::Plain, lanes, {nullptr, GetParam()}, nullptr);
    }
}

INSTANTIATE_TEST_SUITE_P(Floats, Softmax, testing::Values(DType::Float32, DType::Float64),
                         testing::PrintToStringParamName());

TEST(Softmax, TheLogarithmOfAnAlmostCertainEntryKeepsItsDigits) {
    for (const Lanes lanes : {Lanes{1, 3, 1}, Lanes{9, 3, 1}, Lanes{1, 70, 1}, Lanes{1, 70, 5}}) {
        TestArray in{Role::Input, DType::Float32, {lanes.outer, lanes.length, lanes.inner}};
        for (std::int64_t i = 0; i < in.size(); ++i) {
            in.set(i, i / lanes.inner % lanes.length == 0 ? 30 : 0);
        }
        const auto expected = static_cast<double>(1 - lanes.length) * std::exp(-30.0);
        EXPECT_NEAR(static_cast<double>(run(SoftmaxKind::Log, in).values()[0]), expected,
                    -1e-5 * expected);
    }
}

}  // namespace
}  // namespace nd::test
