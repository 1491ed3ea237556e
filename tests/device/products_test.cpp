// Products and convolutions against the host's. Small ones of float32 run in nd's own tiles, and
// the others in a library, unless that declines.

#include <random>

#include "device/same_as_host.hpp"

namespace nd::test {
namespace {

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
                  ConvOptions{.padding = {3}, .dilation = {2}, .groups = 2},
                  ConvOptions{.stride = {2}, .padding = {2}, .dilation = {2}, .groups = 2},
                  ConvOptions{.stride = {3}, .padding = {2}, .dilation = {2}, .groups = 2}}) {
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

// They are large enough for the libraries. On the simulated GPU, a depth of 13 is declined.
TEST(Kernels, MultiplyOnTensorCoresUnderAutocast) {
    for (const DType narrow : {DType::BFloat16, DType::Float16}) {
        const Autocast cast{narrow};
        expectSame({noise({520, 512}), noise({512, 530}, 2), noise({530}, 3)},
                   [](Arrays a) { return linear(a[0], a[1], a[2]); });
        for (const std::int64_t depth : {13, 24}) {
            const NDArray x = astype(noise({3, 9, depth}), narrow);
            const NDArray w = transpose(astype(noise({7, depth}, 2), narrow));
            const NDArray wide = astype(x, DType::Float32);
            EXPECT_TRUE(isNear(matmul(wide.to(gpu), w.to(gpu)), matmul(wide, w)));
            EXPECT_TRUE(isNear(matmul(x.to(gpu), w.to(gpu)), matmul(x, w), 0x1p-8));
        }
    }
}

// cuDNN rounds the sums to 16 bits too. Small groups count as 16 wide, and so go to it.
TEST(Kernels, ConvolveOnTensorCoresUnderAutocast) {
    for (const DType narrow : {DType::BFloat16, DType::Float16}) {
        const Autocast cast{narrow};
        expectSame(
            {noise({2, 64, 100, 100}), noise({32, 2, 2, 2}, 2), noise({32}, 3)},
            [](Arrays a) { return conv(a[0], a[1], a[2], {.groups = 32}); },
            narrow == DType::Float16 ? 0x1p-10 : 0x1p-7);
    }
}

// The sizes make tiles of each side, whole and ragged, with the depth in one part and in several.
TEST(Kernels, MultiplyInEachTiling) {
    for (const Shape& sizes :
         {Shape{1, 1, 1}, Shape{17, 15, 130}, Shape{20, 12, 2'600}, Shape{7, 9, 1'501},
          Shape{260, 200, 36}, Shape{701, 650, 5}, Shape{640, 700, 8}}) {
        const std::vector inputs{noise({sizes[0], sizes[2]}), noise({sizes[2], sizes[1]}, 2),
                                 noise({sizes[1]}, 3)};
        expectSame(inputs, [](Arrays a) { return linear(a[0], a[1], a[2]); });
    }
}

// The simulated cuBLAS declines a depth of 13.
TEST(Kernels, MultiplyWithABiasOfAnyAlignment) {
    for (const int depth : {12, 13}) {
        const std::vector inputs{noise({5, depth}, 1, DType::Float64),
                                 noise({depth, 8}, 2, DType::Float64),
                                 noise({9}, 3, DType::Float64)};
        for (const int first : {0, 1}) {
            expectSame(
                inputs,
                [&](Arrays a) {
                    return linear(a[0][Slice{first, 5}], a[1], a[2][Slice{first, first + 8}]);
                },
                1e-13);
        }
    }
}

/// Whether the library's product and convolution keep the last bit of a float.
std::array<bool, 2> keepsAllBits() {
    constexpr float odd = 1 + 0x1p-23F;
    const NDArray product = matmul(full({600, 512}, odd, gpu), eye(512).to(gpu));
    const NDArray convolved = conv(full({1, 64, 128, 130}, odd, gpu),
                                   pad(ones({64, 1, 1, 1}, gpu), {0, 0, 1, 1}, {0, 0, 1, 1}), {},
                                   {.padding = {1}, .groups = 64});
    return {all(product == odd).item<bool>(), all(convolved == odd).item<bool>()};
}

TEST(Kernels, Float32MeansFloat32) {
    EXPECT_THAT(keepsAllBits(), ::testing::Each(true));
}

TEST_F(Simulated, BothLibrariesUseTf32IfItIsAllowed) {
    setTf32Allowed(true);
    EXPECT_THAT(keepsAllBits(), ::testing::Each(false));
    setTf32Allowed(false);
}

// The simulated cuDNN takes a dilation with a stride of 2 only with the channels last.
TEST_F(Simulated, AConvolutionIsOfferedToTheLibraryInBothOrders) {
    const NDArray x = noise({2, 4, 9, 8}, 1, DType::Float64).to(gpu);
    const NDArray weights = noise({6, 4, 3, 2}, 2, DType::Float64).to(gpu);
    const auto launchesWith = [&](std::int64_t stride) {
        const auto convolve = [&] {
            return conv(x, weights, {}, {.stride = {stride}, .dilation = {2}});
        };
        const NDArray first = convolve();  // which may upload
        return rise(&simulator::Counts::launches, convolve);
    };
    EXPECT_EQ(launchesWith(1), 1);
    EXPECT_EQ(launchesWith(2), 4);  // with a copy of each array
    EXPECT_EQ(launchesWith(3), 1);
}

TEST(Kernels, ConvolveWithRandomWindows) {
    std::minstd_rand random{1};
    const auto upTo = [&](unsigned most) { return static_cast<std::int64_t>(1 + random() % most); };
    for (std::uint64_t round = 0; round < 16; ++round) {
        const ConvOptions options{.stride = {upTo(3), upTo(2)},
                                  .padding = {upTo(3) - 1, upTo(3) - 1},
                                  .dilation = {upTo(2), upTo(2)},
                                  .groups = upTo(3)};
        const Shape weights{options.groups * upTo(round % 4 == 0 ? 40 : 3),
                            upTo(round % 4 == 1 ? 40 : 3), upTo(4), upTo(3)};
        const NDArray x =
            noise({upTo(3), options.groups * weights[1], 6 + upTo(9), 4 + upTo(9)}, round);
        expectSame({x, noise(weights, 2)}, [&](Arrays a) { return conv(a[0], a[1], {}, options); });
    }
}

/// Checks that one NaN spoils just the outputs whose windows have it, in the result and in the
/// input's gradient.
void expectNanInItsWindowAlone(std::int64_t images, std::int64_t channels, std::int64_t size) {
    NDArray spoiled = ones({images, channels, 24, 24}, gpu);
    spoiled(0, 1, 9, 10).assign(std::nan(""));
    const NDArray weights = ones({channels, channels, size, size}, gpu);
    const ConvOptions padded{.padding = {size / 2}};
    const auto reached = static_cast<double>(channels * size * size);
    EXPECT_VALUES(sum(isNan(conv(spoiled, weights, {}, padded))), reached);
    const NDArray x = onesLike(spoiled).setRequiresGrad();
    conv(x, weights, {}, padded).backward(spoiled);
    EXPECT_VALUES(sum(isNan(x.grad())), reached);
}

TEST(Kernels, ANanStaysInItsWindow) {
    expectNanInItsWindowAlone(1, 4, 3);
}

// These sizes are the libraries', where Winograd's method or an FFT would be their first choice.
TEST(RealGpu, ANanStaysInItsWindow) {
    for (const bool tf32 : {true, false}) {
        setTf32Allowed(tf32);
        for (const int size : {3, 5, 11}) {
            expectNanInItsWindowAlone(32, 64, size);
        }
    }
}

// A product in TF32 is off by about 3e-4.
TEST(RealGpu, LargeProductsAreInFloat32) {
    const std::vector inputs{noise({2, 1'030, 700}), noise({700, 900}, 2), noise({900}, 3)};
    expectSame(inputs, [](Arrays a) { return linear(a[0], a[1], a[2]); });
    expectSame(inputs, [](Arrays a) {
        return linear(a[0](Slice{}, Slice{}, Slice{1, 700}), a[1][Slice{1, 700}], a[2]);
    });
    expectSame({inputs[0]}, [](Arrays a) { return matmul(a[0], swapAxes(a[0], 1, 2)); });
    expectSame({noise({70'000, 4, 4})}, [](Arrays a) { return matmul(a[0], a[0]); });
    for (const ConvOptions& options :
         {ConvOptions{.padding = {1}}, ConvOptions{.stride = {2}, .dilation = {2}, .groups = 2}}) {
        expectSame(
            {noise({32, 64, 41, 40}), noise({128, 64 / options.groups, 3, 3}, 2)},
            [&](Arrays a) { return conv(a[0], a[1], {}, options); }, 5e-5);
    }
}

}  // namespace
}  // namespace nd::test
