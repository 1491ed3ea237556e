// The GPU's kernels against the host's, at sizes that take their longer ways: wide loads, whole
// teams, and several passes. The table in tests/ops has small arrays.

#include <functional>

#include "device/device_test.hpp"

namespace nd::test {
namespace {

using Arrays = const std::vector<NDArray>&;

/// Compares the results, and the gradients of all floating inputs if there are any.
void expectSame(Arrays inputs, const std::function<NDArray(Arrays)>& call,
                double tolerance = 2e-5) {
    std::array<std::vector<NDArray>, 2> found;
    for (const Device device : {Device::cpu(), gpu}) {
        std::vector<NDArray> leaves;
        for (const NDArray& input : inputs) {
            leaves.push_back(input.to(device).dup());
            leaves.back().setRequiresGrad(isFloating(input.dtype()));
        }
        const NDArray result = call(leaves);
        EXPECT_EQ(result.device(), device);
        std::vector<NDArray>& mine = found[device == gpu ? 1 : 0];
        mine.push_back(result);
        if (result.requiresGrad()) {
            result.backward(noise(result.shape(), 5).to(device));
            for (const NDArray& leaf : leaves) {
                mine.push_back(leaf.requiresGrad() ? leaf.grad() : leaf);
            }
        }
    }
    for (std::size_t i = 0; i < found[0].size(); ++i) {
        EXPECT_TRUE(isClose(found[1].at(i), found[0][i], tolerance))
            << (i == 0 ? "the result" : "a gradient") << ", for " << inputs[0].shape();
    }
}

TEST(Kernels, MapAndCopyAlignedShiftedAndBroadcastRows) {
    for (const int width : {64, 67}) {
        for (const int shift : {0, 1, 4}) {
            expectSame({noise({9, width + 8}), noise({width}, 2), noise({9, 1}, 3)}, [&](Arrays x) {
                const NDArray rows = x[0](Slice{}, Slice{shift, shift + width});
                return tanh(rows.dup() * x[1]) + relu(rows - x[2]) * 3;
            });
        }
    }
}

TEST(Kernels, ReduceLanesOfAnyLengthAlongAnyAxis) {
    for (const Shape& shape : {Shape{3, 700}, Shape{2, 40'000}, Shape{4'500, 3}, Shape{5, 70, 6}}) {
        for (const int axis : {0, 1}) {
            const NDArray x = noise(shape);
            const NDArray ties = Generator{2}.integers(shape, -9, 9);
            expectSame({x}, [&](Arrays a) { return sum(a[0], axis); });
            expectSame({x}, [&](Arrays a) { return max(a[0], axis); }, 0);
            expectSame({x}, [&](Arrays a) { return cumsum(a[0], axis); });
            expectSame({x}, [&](Arrays a) { return softmax(a[0], axis); });
            expectSame({x}, [&](Arrays a) { return logSoftmax(a[0], axis); });
            expectSame({ties}, [&](Arrays a) { return sum(a[0], axis); }, 0);
            expectSame({ties}, [&](Arrays a) { return argmin(a[0], axis); }, 0);
            expectSame({ties}, [&](Arrays a) { return cumsum(a[0], axis); }, 0);
        }
    }
}

TEST(Kernels, SortStably) {
    for (const Shape& shape : {Shape{2, 1'500}, Shape{130, 7}}) {
        for (const int axis : {0, 1}) {
            const NDArray ties = Generator{2}.integers(shape, -9, 9);
            expectSame({ties}, [&](Arrays a) { return argsort(a[0], axis); }, 0);
            expectSame({ties}, [&](Arrays a) { return topk(a[0], 2, axis).indices; }, 0);
            expectSame({noise(shape)}, [&](Arrays a) { return sort(a[0], axis); }, 0);
        }
    }
}

TEST(Kernels, ScatterToRepeatedIndicesInOrder) {
    const std::vector inputs{noise({20, 33}), Generator{2}.integers({90, 33}, -20, 20),
                             noise({90, 33}, 3)};
    expectSame(inputs, [](Arrays a) { return scatter(a[0], a[1], a[2], 0); });
    expectSame(inputs, [](Arrays a) { return scatterAdd(a[0], a[1], a[2], 0); });
    expectSame({inputs[0], inputs[1]}, [](Arrays a) { return take(a[0], a[1], 1); });
    EXPECT_ERROR(take(inputs[0].to(gpu), array({3, 20}, gpu), 0), Error,
                 "index 20 is out of range");
}

TEST(Kernels, MultiplyMatricesOfAnyLayout) {
    for (const DType dtype : {DType::Float32, DType::Float64}) {
        const std::vector inputs{noise({2, 3, 17, 40}, 1, dtype), noise({3, 40, 9}, 2, dtype),
                                 noise({9}, 3, dtype)};
        expectSame(inputs,
                   [](Arrays a) { return linear(matmul(a[0], a[1]), a[1][0][Slice{0, 9}], a[2]); });
        expectSame({inputs[0]}, [](Arrays a) { return matmul(a[0], swapAxes(flip(a[0]), 2, 3)); });
        expectSame({inputs[1]}, [](Arrays a) { return matmul(transpose(a[0][1]), a[0]); });
    }
}

// A product in TF32 is off by about 3e-4.
TEST(Kernels, Float32MeansFloat32) {
    const std::vector inputs{noise({256, 256}), noise({256, 256}, 2)};
    expectSame(inputs, [](Arrays a) { return matmul(a[0], a[1]); }, 5e-5);
    expectSame(
        {noise({2, 32, 8, 8}), noise({32, 32, 3, 3}, 2)}, [](Arrays a) { return conv(a[0], a[1]); },
        5e-5);
}

TEST(Kernels, ConvolveAndPoolWithEachOption) {
    for (const DType dtype : {DType::Float32, DType::Float64}) {
        for (const Shape& pixels : {Shape{13}, Shape{9, 8}, Shape{5, 6, 7}}) {
            Shape images{2, 4};
            Shape weights{6, 4};
            for (const std::int64_t length : pixels) {
                images.append(length);
                weights.append(2 + length % 2);
            }
            const NDArray x = noise(images, 1, dtype);
            for (const ConvOptions& options :
                 {ConvOptions{}, ConvOptions{.stride = {2}, .padding = {1}},
                  ConvOptions{.padding = {3}, .dilation = {2}, .groups = 2}}) {
                weights[1] = 4 / options.groups;
                expectSame({x, noise(weights, 2, dtype), noise({6}, 3, dtype)},
                           [&](Arrays a) { return conv(a[0], a[1], a[2], options); });
            }
            for (const PoolOptions& options :
                 {PoolOptions{}, PoolOptions{.size = {3}, .stride = {2}, .padding = {1}}}) {
                expectSame({round(x)}, [&](Arrays a) { return maxPool(a[0], options); });
                expectSame({x}, [&](Arrays a) { return averagePool(a[0], options); });
            }
        }
    }
}

TEST(Kernels, NormalizeLongRows) {
    for (const int width : {3, 100, 1'500}) {
        expectSame(
            {noise({5, width}) + 10, noise({width}, 2), noise({width}, 3)},
            [](Arrays a) { return layerNorm(a[0], a[1], a[2]); }, 1e-4);
    }
}

TEST(Kernels, DrawTheValuesOfTheHost) {
    for (const DType dtype : {DType::Float32, DType::Float64}) {
        Generator here{3};
        Generator there{3};
        for (const int count : {1, 7, 4'099}) {
            EXPECT_TRUE(isClose(there.uniform({count}, -1, 2, dtype, gpu),
                                here.uniform({count}, -1, 2, dtype), 0));
            EXPECT_TRUE(isClose(there.normal({count}, 1, 2, dtype, gpu),
                                here.normal({count}, 1, 2, dtype), 1e-6));
            EXPECT_TRUE(isClose(there.integers({count}, -5, 1'000, DType::Int64, gpu),
                                here.integers({count}, -5, 1'000), 0));
        }
        expectSame(
            {noise({33, 31}, 1, dtype)},
            [](Arrays a) {
                Generator random{4};
                return Dropout{0.3, random}.forward(RReLU{random}.forward(a[0], true), true);
            },
            0);
    }
}

}  // namespace
}  // namespace nd::test
