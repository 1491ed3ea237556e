#include <cmath>
#include <cstdint>

#include <gtest/gtest.h>

#include "cpu/kernels.hpp"
#include "cpu/operand.hpp"

namespace nd::test {
namespace {

using namespace detail;

constexpr double half = 0.5;
constexpr UpdateCall settings{.rateFactor = &half, .beta1 = 0.9, .beta2 = 0.99, .epsilon = 0.125};

struct State {
    Numbers parameter;
    Numbers mean;
    Numbers variance;
};

State someState(std::int64_t count) {
    State state{fractions(count, 2), fractions(count, 3), fractions(count, 4)};
    for (double& value : state.variance) {
        value = std::abs(value);
    }
    return state;
}

State step(DType dtype, const State& state, const Numbers& slopes) {
    Operand parameter = Operand::inputAndOutput(dtype, state.parameter);
    Operand mean = Operand::inputAndOutput(dtype, state.mean);
    Operand variance = Operand::inputAndOutput(dtype, state.variance);
    Operand gradient = Operand::input(dtype, slopes);
    std::int64_t steps = 2;
    const UpdatePart part{std::ssize(slopes),
                          parameter.data(),
                          gradient.data(),
                          mean.data(),
                          variance.data(),
                          &steps,
                          0.125};
    UpdateCall call = settings;
    call.dtype = dtype;
    call.parts = {&part, 1};
    cpu::update(call);
    EXPECT_EQ(steps, 3);
    return {parameter.values(), mean.values(), variance.values()};
}

void expectFormula(const State& before, const Numbers& slopes) {
    State expected = before;
    for (std::size_t i = 0; i < slopes.size(); ++i) {
        expected.mean[i] = settings.beta1 * before.mean[i] + (1 - settings.beta1) * slopes[i];
        expected.variance[i] =
            settings.beta2 * before.variance[i] + (1 - settings.beta2) * slopes[i] * slopes[i];
        expected.parameter[i] -=
            0.0625 * expected.mean[i] / (1 - 0.729) /
            (std::sqrt(expected.variance[i] / (1 - 0.970299)) + settings.epsilon);
    }
    onEachTarget([&] {
        for (const DType dtype : {DType::Float32, DType::Float64}) {
            const State after = step(dtype, before, slopes);
            const double tolerance = 8 * epsilonOf(dtype);  // a few roundings of numbers below 3
            EXPECT_TRUE(agree(after.parameter, expected.parameter, tolerance)) << dtype;
            EXPECT_TRUE(agree(after.mean, expected.mean, tolerance)) << dtype;
            EXPECT_TRUE(agree(after.variance, expected.variance, tolerance)) << dtype;
        }
    });
}

TEST(Adam, FollowsTheFormula) {
    const ThreadLimit limit{3};
    for (const std::int64_t count : {0, 1, 7, 8, 17, 64, 65, 30'001}) {
        SCOPED_TRACE(count);
        expectFormula(someState(count), fractions(count));
    }
}

TEST(Adam, LetsNanAndInfinityShow) {
    Numbers slopes = fractions(35);
    slopes[3] = slopes[34] = notANumber;
    slopes[5] = slopes[33] = infinity;
    expectFormula(someState(35), slopes);
}

TEST(Adam, FlushesMomentsThatWouldBecomeSubnormal) {
    onEachTarget([] {
        for (const DType dtype : {DType::Float32, DType::Float64}) {
            const double smallest = dtype == DType::Float32 ? std::numeric_limits<float>::min()
                                                            : std::numeric_limits<double>::min();
            const Numbers zeros(19, 0);
            const State before{zeros, Numbers(19, -smallest), Numbers(19, smallest)};
            const State after = step(dtype, before, zeros);
            EXPECT_EQ(after.mean, zeros);
            EXPECT_EQ(after.variance, zeros);
        }
    });
}

TEST(Adam, GivesTheSameBitsOnAnyNumberOfThreads) {
    const State before = someState(30'001);
    const Numbers slopes = fractions(30'001);
    onEachTarget([&] {
        expectSameOnAnyThreads([&] { return step(DType::Float32, before, slopes).parameter; });
    });
}

}  // namespace
}  // namespace nd::test
