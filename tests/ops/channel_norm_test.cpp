#include <cmath>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/gradients.hpp"
#include "support/thread_limit.hpp"

namespace nd {
namespace {

using test::isNear;

/// `x` standardized by plain loops, over all axes but `axis` and, for `perExample`, but axis 0.
NDArray plainlyStandardized(const NDArray& x, std::size_t axis, bool perExample) {
    std::vector<double> values = x.toVector<double>();
    std::int64_t inner = 1;
    for (std::size_t later = axis + 1; later < x.ndim(); ++later) {
        inner *= x.shape()[later];
    }
    const std::int64_t channels = x.shape()[axis];
    std::vector<std::vector<double*>> sets(channels * x.shape()[0]);
    for (std::int64_t i = 0; i < x.size(); ++i) {
        const std::int64_t example = perExample ? i / (x.size() / x.shape()[0]) : 0;
        sets[example * channels + i / inner % channels].push_back(&values[i]);
    }
    for (const std::vector<double*>& set : sets) {
        long double centre = 0;
        long double squares = 0;
        for (const double* const value : set) {
            centre += *value / static_cast<long double>(set.size());
        }
        for (const double* const value : set) {
            squares += (*value - centre) * (*value - centre) / static_cast<long double>(set.size());
        }
        for (double* const value : set) {
            *value = static_cast<double>((*value - centre) / std::sqrt(squares + 1e-5L));
        }
    }
    return array(values, x.shape());
}

NDArray onBatch(const NDArray& x, Index axis, const NDArray& scale = {}, const NDArray& shift = {},
                double epsilon = 1e-5) {
    const Shape channels{x.shape()[axis]};
    return batchNorm(x, scale, shift, zeros(channels), ones(channels),
                     {.axis = axis, .training = true, .epsilon = epsilon});
}

TEST(ChannelNorms, MatchPlainLoopsOnEachAxisOfAView) {
    for (const auto& [dtype, tolerance] : {std::pair{DType::Float64, 1e-13},
                                           {DType::Float32, 2e-7},
                                           {DType::Float16, 1e-3},
                                           {DType::BFloat16, 8e-3}}) {
        const NDArray x = swapAxes(Generator{1}.normal({3, 11, 2, 19}, 50, 2, dtype), 0, 2);
        for (std::size_t axis = 0; axis < 4; ++axis) {
            SCOPED_TRACE(toString(dtype) + " on axis " + std::to_string(axis));
            const NDArray scale = Generator{2}.normal({x.shape()[axis]}, 0, 1, dtype);
            const NDArray shift = Generator{3}.normal({x.shape()[axis]}, 0, 1, dtype);
            const auto expected = [&](bool perExample) {
                const NDArray last = moveAxis(plainlyStandardized(x, axis, perExample), axis, -1);
                return moveAxis(last * scale + shift, -1, axis);
            };
            EXPECT_EQ(onBatch(x, axis, scale, shift).dtype(), dtype);
            EXPECT_TRUE(isNear(onBatch(x, axis, scale, shift), expected(false), tolerance));
            if (axis > 0) {
                EXPECT_TRUE(isNear(instanceNorm(x, scale, shift, axis), expected(true), tolerance));
                EXPECT_TRUE(instanceNorm(x, scale, shift, axis).isContiguous());
            }
        }
    }
}

TEST(ChannelNorms, GiveTheSameBitsForManyTilesOnAnyNumberOfThreads) {
    for (const Shape& shape : {Shape{2, 150, 300}, Shape{300, 3, 100}}) {
        const NDArray x = Generator{1}.normal(shape, 3, 1);
        const int axis = shape[0] == 2 ? 2 : 1;
        const auto onThreads = [&](int threads) {
            const test::ThreadLimit limit{threads};
            return stack({onBatch(x, axis), instanceNorm(x, {}, {}, axis)});
        };
        const NDArray alone = onThreads(1);
        EXPECT_TRUE(isNear(alone[0], plainlyStandardized(x, axis, false), 2e-7));
        EXPECT_TRUE(isNear(alone[1], plainlyStandardized(x, axis, true), 2e-7));
        EXPECT_TRUE(arrayEqual(onThreads(2), alone));
    }
}

TEST(ChannelNorms, HaveTheGradientsOfFiniteDifferences) {
    Generator random{4};
    const auto leaf = [&](const Shape& shape) {
        return random.normal(shape, 1, 2, DType::Float64).setRequiresGrad();
    };
    const NDArray x = leaf({2, 3, 3});
    const NDArray scale = leaf({3});
    const NDArray shift = leaf({3});
    const NDArray centre = random.normal({3});
    const NDArray spread = random.uniform({3}, 1, 2);
    for (const int axis : {1, -1}) {
        test::expectRightGradients({x, scale, shift}, [&] {
            return stack({onBatch(x, axis, scale, shift), instanceNorm(x, scale, shift, axis),
                          instanceNorm(flip(x), {}, {}, axis),
                          batchNorm(x, scale, shift, centre, spread, {.axis = axis})});
        });
    }
}

// Examples of this size take other kernels. The reference is the formula, written in ops.
TEST(ChannelNorms, HaveTheFormulasValuesAndGradientsForLargeExamples) {
    Generator random{6};
    for (const auto& [dtype, tolerance] :
         {std::pair{DType::Float64, 1e-11}, {DType::Float32, 1e-4}}) {
        const NDArray x = random.normal({3, 17, 16, 19}, 5, 2, dtype).setRequiresGrad();
        const NDArray weights = random.normal(x.shape(), 0, 1, dtype);
        for (const int axis : {1, 2, 3}) {
            const NDArray scale = random.normal({x.shape()[axis]}, 0, 1, dtype).setRequiresGrad();
            const NDArray shift = random.normal({x.shape()[axis]}, 0, 1, dtype).setRequiresGrad();
            const auto withGradients = [&](const NDArray& y) {
                sum(y * weights).backward();
                std::vector<NDArray> all{stopGradient(y)};
                for (const NDArray& leaf : {x, scale, shift}) {
                    all.push_back(leaf.grad().dup());
                    leaf.zeroGrad();
                }
                return all;
            };
            const auto found = withGradients(instanceNorm(x, scale, shift, axis));
            const NDArray last = moveAxis(x, axis, -1);
            const NDArray centred = last - mean(last, {1, 2}, KeepDims::Yes);
            const NDArray unit =
                centred / sqrt(mean(square(centred), {1, 2}, KeepDims::Yes) + 1e-5);
            const auto expected = withGradients(moveAxis(unit * scale + shift, -1, axis));
            for (std::size_t i = 0; i < found.size(); ++i) {
                EXPECT_TRUE(isNear(found[i], expected[i], tolerance)) << axis << ' ' << i;
            }
        }
    }
}

TEST(ChannelNorms, LeaveAGradientThatOthersShareAsItIs) {
    const NDArray x = Generator{1}.normal({2, 2, 3}, 0, 1, DType::Float64).setRequiresGrad();
    test::expectRightGradients({x}, [&] { return square(x) + instanceNorm(x); });
}

TEST(BatchNormOp, MovesItsStatisticsInTrainingAlone) {
    const NDArray x = array({{1.0f, 10.0f}, {5.0f, 10.0f}});
    const NDArray centre = array({1.0f, 2.0f});
    const NDArray spread = array({4.0f, 16.0f});
    EXPECT_VALUES(batchNorm(x, {}, {}, centre, spread, {.epsilon = 0}), 0, 2, 2, 2);
    batchNorm(x, {}, {}, centre, spread, {.training = true, .momentum = 0.25});
    EXPECT_VALUES(centre, 1.5, 4);
    EXPECT_VALUES(spread, 5, 12);
}

TEST(ChannelNorms, KeepToTheEdgesOfTheirDtype) {
    for (const auto& [dtype, unit] : {std::pair{DType::Float32, 0x1p126},
                                      {DType::Float32, 0x1p-120},
                                      {DType::Float64, 0x1p1022},
                                      {DType::Float64, 0x1p-1000}}) {
        const auto elements = [type = dtype](const std::vector<double>& values) {
            return reshape(astype(array(values), type), {1, 1, 4});
        };
        const NDArray x = (elements({-3, 3, -3, 3}) * unit).setRequiresGrad();
        const NDArray y = instanceNorm(x, {}, {}, 1, 0);
        EXPECT_TRUE(isNear(y, elements({-1, 1, -1, 1})));
        y.backward(elements({12, 0, 0, 0}));
        EXPECT_TRUE(isNear(x.grad() * unit, elements({2, 0, -2, 0})));
        EXPECT_VALUES(max(abs(instanceNorm(full({1, 1, 7}, 1.1 * unit, dtype)))), 0);
    }
    // The mean lies between two neighbouring numbers.
    EXPECT_TRUE(isNear(onBatch(array({{0x1p60}, {0x1p60 + 256}}), 1), array({{-1}, {1}})));
}

TEST(ChannelNorms, GiveNoGradientToASetOfNanOnWhichNothingDepends) {
    const NDArray x = array({{1.0f, 2.0f}, {3.0f, NAN}}).setRequiresGrad();
    const NDArray scale = ones({2}).setRequiresGrad();
    sum(onBatch(x, 1, scale)(1, 0)).backward();
    EXPECT_VALUES(x.grad()(Slice{}, 1), 0, 0);
    EXPECT_TRUE(test::hasValues(scale.grad(), {1, 0}, 1e-5));
}

TEST(ChannelNorms, TakeEmptyArrays) {
    for (const Shape& shape : {Shape{0, 2, 3}, Shape{3, 2, 0}}) {
        const NDArray x = zeros(shape, DType::Float64).setRequiresGrad();
        const NDArray scale = ones({2}).setRequiresGrad();
        const NDArray y = instanceNorm(x, scale) + batchNorm(x, scale, {}, zeros({2}), ones({2}));
        EXPECT_EQ(y.shape(), shape);
        sum(y).backward();
        EXPECT_VALUES(scale.grad(), 0, 0);
    }
}

TEST(ChannelNorms, NameWhatIsWrong) {
    const NDArray x = ones({4, 3, 2});
    const NDArray three = ones({3});
    EXPECT_ERROR(batchNorm(x, three, three, three, three, {.axis = -1}), Error,
                 "has 2 channels along axis 2, but the scale has the shape (3,)");
    EXPECT_ERROR(batchNorm(x, {}, {}, three, ones({3}).setRequiresGrad()), Error,
                 "the running variance must be floating and collect no gradient");
    EXPECT_ERROR(batchNorm(x, {}, {}, three, three, {.momentum = 2}), Error, "momentum");
    EXPECT_ERROR(onBatch(ones({0, 3}), 1), Error, "two values or more");
    EXPECT_ERROR(instanceNorm(x, {}, {}, 0), Error, "the examples on axis 0");
    EXPECT_ERROR(instanceNorm(ones({4, 3})), Error, "a third to take statistics over");
    EXPECT_ERROR(instanceNorm(x, {}, {}, 1, -1), Error, "epsilon must be 0 or more");
}

}  // namespace
}  // namespace nd
