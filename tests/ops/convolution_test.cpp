#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/gradients.hpp"
#include "support/thread_limit.hpp"

namespace nd {
namespace {

NDArray variable(const Shape& shape, std::uint64_t seed) {
    return Generator{seed}.normal(shape, 0, 1, DType::Float64).setRequiresGrad();
}

TEST(Conv, SlidesTheWindowWithoutFlippingIt) {
    const NDArray x = reshape(arange(1, 6), {1, 1, 5});
    const NDArray w = reshape(array({1.0f, 10.0f}), {1, 1, 2});
    EXPECT_VALUES(conv(x, w), 21, 32, 43, 54);
    EXPECT_VALUES(conv(x, w, array({0.5f}), {.stride = 2, .padding = 1}), 10.5, 32.5, 54.5);
    EXPECT_VALUES(conv(x, w, {}, {.dilation = 3}), 41, 52);
    EXPECT_EQ(conv(zeros({0, 1, 5}), w).shape(), (Shape{0, 1, 4}));
}

TEST(Conv, HasTheGradientsOfFiniteDifferences) {
    const std::vector arrays{variable({2, 4, 5, 6}, 1), variable({6, 2, 2, 3}, 2),
                             variable({6}, 3)};
    test::expectRightGradients(arrays, [&] {
        return conv(arrays[0], arrays[1], arrays[2],
                    {.stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2}, .groups = 2});
    });
}

TEST(Conv, GivesTheSameGradientsOnOneThreadAndOnThree) {
    const auto gradients = [](int threads) {
        const test::ThreadLimit limit{threads};
        const NDArray x = variable({5, 8, 20, 20}, 1);
        const NDArray w = variable({8, 8, 3, 3}, 2);
        sum(square(conv(x, w))).backward();
        return concatenate({ravel(x.grad()), ravel(w.grad())});
    };
    EXPECT_TRUE(test::isNear(gradients(3), gradients(1), 1e-13));
}

TEST(Pooling, TakesTheLargestOrTheMeanOfEachWindow) {
    const NDArray x = reshape(array({-1.0f, -3.0f, 4.0f, 4.0f, 2.0f}), {1, 1, 5}).setRequiresGrad();
    EXPECT_VALUES(maxPool(x), -1, 4);
    EXPECT_VALUES(maxPool(x, {.size = 3, .stride = 2, .padding = 1}), -1, 4, 4);
    EXPECT_VALUES(averagePool(x, {.padding = 1}), -0.5, 0.5, 3);
    sum(maxPool(x)).backward();
    EXPECT_VALUES(x.grad(), 1, 0, 1, 0, 0);
    const float nan = std::numeric_limits<float>::quiet_NaN();
    EXPECT_VALUES(maxPool(reshape(array({nan, 1.0f, 2.0f, nan}), {1, 1, 4})), nan, nan);
}

TEST(Pooling, HasTheGradientsOfFiniteDifferences) {
    const NDArray x = variable({3, 3, 5, 6}, 1);
    const PoolOptions options{.size = {3, 2}, .stride = {2, 1}, .padding = 1};
    test::expectRightGradients({x}, [&] { return maxPool(x, options); });
    test::expectRightGradients({x}, [&] { return averagePool(x, options); });
}

TEST(Windows, NameWhatIsWrong) {
    const NDArray x = ones({1, 2, 4, 4});
    EXPECT_ERROR(conv(x, ones({3, 1, 2, 2})), Error,
                 "are (1, 2, 4, 4) and (3, 1, 2, 2), with 1 groups");
    EXPECT_ERROR(conv(x, ones({3, 2, 2, 2}), ones({2})), Error,
                 "the bias must have the shape (3,)");
    EXPECT_ERROR(conv(x, ones({3, 2, 5, 5})), Error, "too small for the window (5, 5)");
    EXPECT_ERROR(conv(x, ones({3, 2, 2, 2}), {}, {.stride = 0}), Error, "stride (0,)");
    EXPECT_ERROR(maxPool(x, {.size = {2, 2, 2}}), Error, "the window (2, 2, 2) does not suit");
    EXPECT_ERROR(maxPool(x, {.padding = 2}), Error, "more than half the window");
    EXPECT_ERROR(averagePool(ones({4, 4})), Error, "(batch, channels, pixels...)");
}

}  // namespace
}  // namespace nd
