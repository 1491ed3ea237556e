// Both kinds of convolution, and pooling, against loops that follow the definition.

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "cpu/kernel_support.hpp"
#include "cpu/kernels.hpp"
#include "cpu/narrow/instructions.hpp"
#include "support/thread_limit.hpp"

namespace nd::test {
namespace {

using namespace detail;
using Floats = std::vector<float>;

/// Calls `visit(out pixel, tap, in pixel)` wherever a tap meets the input.
template <class Visit>
void forEachPair(const Window& window, const Visit& visit) {
    for (std::int64_t out = 0; out < window.outPixels(); ++out) {
        for (std::int64_t tap = 0; tap < window.taps(); ++tap) {
            std::int64_t in = 0;
            std::int64_t outStep = window.outPixels();
            std::int64_t tapStep = window.taps();
            bool inside = true;
            for (const WindowAxis& axis : window.axes) {
                outStep /= axis.out;
                tapStep /= axis.size;
                const std::int64_t at = out / outStep % axis.out * axis.stride +
                                        tap / tapStep % axis.size * axis.dilation - axis.before;
                inside = inside && at >= 0 && at < axis.in;
                in = in * axis.in + at;
            }
            if (inside) {
                visit(out, tap, in);
            }
        }
    }
}

/// From (outer, rows, columns) to (outer, columns, rows).
Floats transposed(const Floats& x, std::int64_t rows, std::int64_t columns) {
    Floats result(x.size());
    for (std::int64_t i = 0; i < std::ssize(x); ++i) {
        result[i - i % (rows * columns) + i % columns * rows + i / columns % rows] = x[i];
    }
    return result;
}

::testing::AssertionResult agrees(const Floats& actual, const Floats& expected,
                                  float tolerance = 1e-5f, float leastScale = 0) {
    const auto magnitude = [](float x) { return std::isfinite(x) ? std::abs(x) : 0; };
    const float scale = std::max(magnitude(std::ranges::max(expected, {}, magnitude)), leastScale);
    for (std::size_t i = 0; i < expected.size(); ++i) {
        if (actual[i] != expected[i] && !(std::abs(actual[i] - expected[i]) <= tolerance * scale)) {
            return ::testing::AssertionFailure()
                   << actual[i] << " at " << i << ", not " << expected[i];
        }
    }
    return ::testing::AssertionSuccess();
}

class Windows : public ::testing::Test {
protected:
    std::int64_t between(int low, int high) {
        return std::uniform_int_distribution{low, high}(random_);
    }

    Floats noise(std::int64_t count) {
        Floats values(count);
        std::ranges::generate(values, [&] { return static_cast<float>(between(-16, 16)) / 8; });
        return values;
    }

    static Window fitted(Window window) {
        for (WindowAxis& axis : window.axes) {
            axis.in = std::max(axis.in, axis.span());
            axis.out = axis.wholeWindows();
        }
        return window;
    }

    Window anyWindow() {
        Window window;
        for (std::int64_t axis = between(0, 2); axis < 3; ++axis) {
            window.axes[axis] = {
                between(1, 7), 0, between(1, 3), between(1, 2), between(1, 2), between(0, 2),
                between(0, 2)};
        }
        return fitted(window);
    }

    static Window square(std::int64_t height, std::int64_t width, std::int64_t size,
                         std::int64_t pad) {
        return fitted(
            {{{{}, {height, 0, size, 1, 1, pad, pad}, {width, 0, size, 1, 1, pad, pad}}}});
    }

    std::vector<ConvolutionShape> shapes() {
        // Dense, Winograd's, depthwise, and ones that take several blocks of pixels or of depth.
        std::vector<ConvolutionShape> list{{1, 500, 200},
                                           {1, 7, 133},
                                           {1, 16, 32, square(7, 5, 3, 1)},
                                           {1, 32, 16, square(21, 26, 3, 0)},
                                           {1, 80, 80, square(5, 3, 3, 2)},
                                           {115, 1, 1, square(6, 6, 3, 1)},
                                           {51, 1, 1, square(2, 11, 3, 1)},
                                           {5, 1, 1, square(10, 10, 9, 4)},
                                           {2, 9, 70, square(15, 30, 1, 0)},
                                           {1, 3, 5, square(40, 37, 5, 2)}};
        for (int i = 0; i < 40; ++i) {
            list.push_back(
                {between(1, 3), between(1, 4), between(1, i % 2 == 0 ? 2 : 20), anyWindow()});
        }
        for (const std::int64_t size : {3, 5, 7}) {  // depthwise, along rows
            for (const std::int64_t stride : {1, 2}) {
                const WindowAxis down{
                    between(1, 9), 0, between(1, 5), between(1, 2), between(1, 2), between(0, 6),
                    between(0, 3)};
                const WindowAxis across{between(19, 36), 0, size, stride, 1, between(0, 9),
                                        between(0, 9)};
                list.push_back({between(16, 37), 1, 1, fitted({{{{}, down, across}}})});
            }
        }
        for (std::int64_t size = 3; size <= 8; ++size) {  // Winograd's, along a line
            const WindowAxis across{size == 4 ? 420 : between(1, 50),
                                    0,
                                    size,
                                    1,
                                    size == 3 ? 9 : between(1, 5),
                                    between(0, 9),
                                    between(0, 9)};
            list.push_back({1, 32, 16 * between(2, 3), fitted({{{{}, {size % 2 + 1}, across}}})});
        }
        return list;
    }

private:
    std::mt19937 random_{1};
};

/// The three arrays of a convolution, and what each pass should give from the other two.
struct Reference {
    Reference(const ConvolutionShape& shape, std::int64_t images, Floats x, Floats w, Floats g)
        : in(std::move(x)), weights(std::move(w)), out(std::move(g)) {
        const Window& window = shape.window;
        forEachPair(window, [&](std::int64_t outPixel, std::int64_t tap, std::int64_t inPixel) {
            for (std::int64_t channel = 0; channel < images * shape.groups * shape.outputs;
                 ++channel) {
                for (std::int64_t k = 0; k < shape.inputs; ++k) {
                    const auto i =
                        (channel / shape.outputs * shape.inputs + k) * window.inPixels() + inPixel;
                    const auto j = (channel % (shape.groups * shape.outputs) * shape.inputs + k) *
                                       window.taps() +
                                   tap;
                    const auto o = channel * window.outPixels() + outPixel;
                    results[0][o] += in[i] * weights[j];
                    results[1][i] += out[o] * weights[j];
                    results[2][j] += out[o] * in[i];
                }
            }
        });
    }

    Floats in;
    Floats weights;
    Floats out;
    std::array<Floats, 3> results{Floats(out.size()), Floats(in.size()), Floats(weights.size())};
};

void checkPlanar(const ConvolutionShape& shape, std::int64_t images, const Reference& reference,
                 DType operands = DType::Float32) {
    for (std::size_t pass = 0; pass < 3; ++pass) {
        std::array<const void*, 3> given{reference.out.data(), reference.in.data(),
                                         reference.weights.data()};
        given.at(pass) = nullptr;
        Floats result(reference.results.at(pass).size(), 7);
        HeapScratch scratch;
        cpu::convolve({static_cast<ConvolutionPass>(pass), DType::Float32, images, shape, given[1],
                       given[2], given[0], result.data(), nullptr, operands},
                      scratch);
        EXPECT_TRUE(agrees(result, reference.results.at(pass))) << "pass " << pass;
    }
}

struct Ending {
    bool hasResidual;
    Pointwise activation;
    float (*reference)(float);
};

/// Kernels apply the last three in their registers.
constexpr std::array<Ending, 4> endings{{
    {true, {MapOp::LeakyRelu, 0.25f}, [](float x) { return x > 0 ? x : x / 4; }},
    {true, {MapOp::Relu}, [](float x) { return std::max(x, 0.0f); }},
    {false, {MapOp::Relu}, [](float x) { return std::max(x, 0.0f); }},
    {false, {MapOp::Clip, -1, 6}, [](float x) { return std::clamp(x, -1.0f, 6.0f); }},
}};

void checkPacked(const ConvolutionShape& shape, std::int64_t images, const Reference& reference,
                 const Floats& bias, WeightPacking packing = {}, float tolerance = 3e-5f) {
    HeapScratch room;
    auto* const packed = takeElements<std::byte>(room, cpu::packedBytes(shape, packing));
    cpu::packWeights(shape, packing, {reference.weights.data()}, packed);
    const Floats in =
        transposed(reference.in, shape.groups * shape.inputs, shape.window.inPixels());
    const Floats sums =
        transposed(reference.results[0], std::ssize(bias), shape.window.outPixels());
    const float scale = std::abs(std::ranges::max(sums, {}, [](float x) { return std::abs(x); }));
    for (const Ending& ending : endings) {
        Floats expected = sums;
        for (std::size_t i = 0; i < sums.size(); ++i) {
            expected[i] = ending.reference(sums[i] + bias[i % bias.size()] +
                                           (ending.hasResidual ? reference.out[i] : 0));
        }
        Floats out(expected.size());
        HeapScratch scratch;
        cpu::convolvePacked({images, shape, in.data(), packed, bias.data(),
                             ending.hasResidual ? reference.out.data() : nullptr, ending.activation,
                             out.data(), packing},
                            scratch);
        EXPECT_TRUE(agrees(out, expected, tolerance, scale))
            << "packed as " << static_cast<int>(packing.format) << ", ending "
            << &ending - endings.data();
    }
}

TEST_F(Windows, ConvolutionsFollowTheDefinitionOnEachTargetAndTeam) {
    int number = 0;
    for (const ConvolutionShape& shape : shapes()) {
        SCOPED_TRACE(number);
        const std::int64_t images = 1 + number++ % 3;
        const Reference reference{
            shape, images, noise(images * shape.groups * shape.inputs * shape.window.inPixels()),
            noise(shape.groups * shape.outputs * shape.inputs * shape.window.taps()),
            noise(images * shape.groups * shape.outputs * shape.window.outPixels())};
        const Floats bias = noise(shape.groups * shape.outputs);
        int threads = 0;
        onEachTarget([&] {
            const ThreadLimit limit{3 - threads++ % 3};
            checkPlanar(shape, images, reference);
            checkPacked(shape, images, reference, bias);
        });
    }
}

// Eighths sum exactly, so any term that is lost or added twice shows.
TEST_F(Windows, DenseLayersAreRightForEveryHeightOfTileAndEveryKindOfBlock) {
    std::vector<std::array<std::int64_t, 3>> sizes{{100, 1601, 17}, {40, 1601, 24}, {30, 300, 700}};
    for (std::int64_t rows = 1; rows <= 19; ++rows) {
        sizes.push_back({rows, between(1, 9), between(1, 150)});
        sizes.push_back({rows, between(380, 800), rows % 3 == 0 ? between(1, 8) : between(64, 90)});
    }
    for (const auto& size : sizes) {
        SCOPED_TRACE(::testing::PrintToString(size));
        const std::int64_t rows = size[0];
        const std::int64_t depth = size[1];
        const std::int64_t columns = size[2];
        const ConvolutionShape shape{1, depth, columns};
        const Reference reference{shape, rows, noise(rows * depth), noise(columns * depth),
                                  noise(rows * columns)};
        const Floats bias = noise(columns);
        int threads = 0;
        onEachTarget([&] {
            const ThreadLimit limit{1 + threads++ % 2};
            checkPacked(shape, rows, reference, bias, {}, 0);
        });
    }
}

TEST_F(Windows, AnActivationThatBoundsResultsKeepsANan) {
    for (const ConvolutionShape& shape :
         {ConvolutionShape{1, 19, 19, square(3, 9, 1, 0)}, {19, 1, 1, square(3, 9, 3, 1)}}) {
        Floats in = noise(shape.window.inPixels() * 19);
        std::fill_n(in.begin(), 19, std::nanf(""));
        onEachTarget([&] {
            HeapScratch room;
            auto* const packed = takeElements<std::byte>(room, cpu::packedBytes(shape, {}));
            cpu::packWeights(shape, {}, {noise(19 * shape.depth()).data()}, packed);
            for (const Ending& ending : endings) {
                Floats out(in.size());
                HeapScratch scratch;
                cpu::convolvePacked({1, shape, in.data(), packed, Floats(19).data(), nullptr,
                                     ending.activation, out.data()},
                                    scratch);
                EXPECT_EQ(std::ranges::count_if(out, [](float x) { return std::isnan(x); }),
                          shape.groups == 1 ? 19 : 4 * 19);
            }
        });
    }
}

TEST_F(Windows, ANanAlongALineReachesOnlyTheOutputsWhoseWindowsHoldIt) {
    for (std::int64_t size = 3; size <= 7; ++size) {
        const ConvolutionShape shape{1, 32, 32, fitted({{{{}, {}, {40, 0, size, 1, 2}}}})};
        HeapScratch room;
        auto* const packed = takeElements<std::byte>(room, cpu::packedBytes(shape, {}));
        cpu::packWeights(shape, {}, {noise(size * 32 * 32).data()}, packed);
        for (std::int64_t place = 16; place < 20; ++place) {
            Floats in = noise(std::int64_t{40} * 32);
            in[place * 32] = std::nanf("");
            Floats out(shape.window.outPixels() * 32);
            HeapScratch scratch;
            cpu::convolvePacked(
                {1, shape, in.data(), packed, Floats(32).data(), nullptr, {}, out.data()}, scratch);
            for (std::int64_t x = 0; x < shape.window.outPixels(); ++x) {
                EXPECT_EQ(std::isnan(out[x * 32]),
                          x <= place && place - x < 2 * size && (place - x) % 2 == 0)
                    << "size " << size << ", input " << place << ", output " << x;
            }
        }
    }
}

// Small whole numbers are exact in 16 bits, after Winograd's transforms too. What is added to them
// for the plain kernel is lost in rounding.
TEST_F(Windows, NarrowConvolutionsFollowTheDefinition) {
    const auto wholes = [&](std::int64_t count) {
        Floats values(static_cast<std::size_t>(count));
        std::ranges::generate(values, [&] { return static_cast<float>(between(-2, 2)); });
        return values;
    };
    int number = 0;
    for (const ConvolutionShape& shape : shapes()) {
        SCOPED_TRACE(number);
        const std::int64_t images = 1 + number++ % 2;
        const Reference exact{
            shape, images, wholes(images * shape.groups * shape.inputs * shape.window.inPixels()),
            wholes(shape.groups * shape.outputs * shape.depth()),
            wholes(images * shape.groups * shape.outputs * shape.window.outPixels())};
        Reference nudged = exact;
        for (Floats* const values : {&nudged.in, &nudged.weights, &nudged.out}) {
            std::ranges::for_each(*values, [](float& value) { value *= 1 + 0x1p-12f; });
        }
        const Floats bias = noise(shape.groups * shape.outputs);
        const ThreadLimit limit{1 + number % 3};
        cpu::forcePairsForTest(number % 4 == 0);
        checkPlanar(shape, images, nudged, number % 2 == 0 ? DType::BFloat16 : DType::Float16);
        if (!shape.isDepthwise()) {
            checkPacked(shape, images, exact, bias, {WeightFormat::BFloat16});
            checkPacked(shape, images, exact, bias, {WeightFormat::Float16});
            checkPacked(shape, images, exact, bias, {WeightFormat::Int8}, 0.03f);  // 256 levels
        }
    }
    cpu::forcePairsForTest(false);
}

TEST_F(Windows, PoolingFollowsTheDefinitionInBothLayouts) {
    for (int round = 0; round < 60; ++round) {
        SCOPED_TRACE(round);
        const Window window = round == 0 ? square(50, 50, 3, 1) : anyWindow();
        const std::int64_t outer = between(1, 11);
        const std::int64_t inner = round % 2 == 0 ? 1 : between(2, 70);
        Floats in = noise(outer * window.inPixels() * inner);
        const auto size = static_cast<std::size_t>(outer * window.outPixels() * inner);
        Floats maxima(size, -std::numeric_limits<float>::infinity());
        Floats means(size);
        std::vector<std::int64_t> firsts(size, -1);
        forEachPair(window, [&](std::int64_t outPixel, std::int64_t /*tap*/, std::int64_t inPixel) {
            for (std::int64_t c = 0; c < outer * inner; ++c) {
                const float value =
                    in[(c / inner * window.inPixels() + inPixel) * inner + c % inner];
                const auto o = (c / inner * window.outPixels() + outPixel) * inner + c % inner;
                firsts[o] = value > maxima[o] ? inPixel : firsts[o];
                maxima[o] = std::max(maxima[o], value);
                means[o] += value / static_cast<float>(window.taps());
            }
        });
        onEachTarget([&] {
            Floats out(size);
            std::vector<std::int64_t> positions(size);
            for (std::int64_t* const where :
                 {static_cast<std::int64_t*>(nullptr), positions.data()}) {
                cpu::pool({Pooling::Max, DType::Float32, outer, inner, window, in.data(),
                           out.data(), where});
                EXPECT_EQ(out, maxima);
            }
            EXPECT_EQ(positions, firsts);
            cpu::pool({Pooling::MeanWithPadding, DType::Float32, outer, inner, window, in.data(),
                       out.data()});
            EXPECT_TRUE(agrees(out, means));
        });
    }
}

TEST_F(Windows, AMaximumIsNanWhereverItsWindowHoldsOne) {
    const Window window = square(6, 23, 3, 1);
    for (const std::int64_t inner : {1, 19}) {
        Floats in = noise(window.inPixels() * inner);
        for (std::size_t i = 0; i < in.size(); i += 29) {
            in[i] = std::numeric_limits<float>::quiet_NaN();
        }
        std::vector<bool> expected(window.outPixels() * inner);
        forEachPair(window, [&](std::int64_t outPixel, std::int64_t /*tap*/, std::int64_t inPixel) {
            for (std::int64_t c = 0; c < inner; ++c) {
                if (std::isnan(in[inPixel * inner + c])) {
                    expected[outPixel * inner + c] = true;
                }
            }
        });
        onEachTarget([&] {
            Floats out(expected.size());
            cpu::pool({Pooling::Max, DType::Float32, 1, inner, window, in.data(), out.data()});
            EXPECT_TRUE(
                std::ranges::equal(out, expected, {}, [](float x) { return std::isnan(x); }));
        });
    }
}

}  // namespace
}  // namespace nd::test
