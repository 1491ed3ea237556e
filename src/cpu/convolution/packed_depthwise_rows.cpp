// Depthwise convolution for the usual small windows. Along a row, each input is loaded once and
// goes to all the outputs that it belongs to, while the row's weights stay in registers.

#include <algorithm>
#include <array>
#include <cstdint>

#include "cpu/convolution/packed.hpp"
#include "cpu/convolution/window.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convolution/packed_depthwise_rows.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> d;
constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(d));
using V = hn::Vec<decltype(d)>;

/// The outputs of a tile. Their sums, a row of 7 weights and an input take 15 of 16 registers.
constexpr std::int64_t tilePixels = 7;

/// Neighbouring outputs of one row, and the rows of the window that meet the input.
struct Tile {
    const float* in;       ///< the first of those rows of the input
    std::int64_t first;    ///< the column of the first tap, which may be in the padding
    std::int64_t width;    ///< of the input
    const float* weights;  ///< of the first of those rows
    std::int64_t rows;
    std::int64_t rowStep;
    std::int64_t channels;
    const float* bias;
    std::optional<Clamp> clamp;
    float* out;
};

/// Fetches a share of the inputs that only the tile below needs. The tiles' own order, a vector
/// from each of many pixels, is one that no CPU foresees.
template <std::int64_t Stride>
HWY_INLINE void prefetchBelow(const Tile& tile, std::int64_t channel) {
    constexpr std::int64_t line = elementsIn<float>(64);
    constexpr std::int64_t lines = partsOf(tilePixels * Stride * lanes, line);
    const std::int64_t first = tile.first * tile.channels + channel * tilePixels * Stride;
    HWY_UNROLL(28)
    for (std::int64_t i = 0; i < Stride * lines; ++i) {
        __builtin_prefetch(
            tile.in + (tile.rows + i / lines) * tile.rowStep + first + i % lines * line, 0, 2);
    }
}

template <std::int64_t Size, std::int64_t Stride, bool MeetsPadding>
HWY_NOINLINE void convolveTile(const Tile& given) {
    const Tile tile = given;
    const std::int64_t channels = tile.channels;
    for (std::int64_t next = 0; next < channels; next += lanes) {
        const std::int64_t c = std::min(next, channels - lanes);  // the last may overlap
        prefetchBelow<Stride>(tile, next);
        std::array<V, tilePixels> sums;
        HWY_UNROLL(7)
        for (V& sum : sums) {
            sum = hn::LoadU(d, tile.bias + c);
        }
        const float* weights = tile.weights + c;
        for (std::int64_t row = 0; row < tile.rows; ++row) {
            std::array<V, Size> taps;
            HWY_UNROLL(7)
            for (V& tap : taps) {
                tap = hn::LoadU(d, weights);
                weights += channels;
            }
            std::int64_t place = row * tile.rowStep + tile.first * channels + c;
            HWY_UNROLL(19)
            for (std::int64_t i = 0; i < (tilePixels - 1) * Stride + Size; ++i, place += channels) {
                // Hidden from the optimizer, which would keep a pointer for each `i` on the stack.
                asm("" : "+r"(place));
                if (MeetsPadding && static_cast<std::uint64_t>(tile.first + i) >=
                                        static_cast<std::uint64_t>(tile.width)) {
                    continue;
                }
                const V x = hn::LoadU(d, tile.in + place);
                HWY_UNROLL(7)
                for (std::int64_t pixel = 0; pixel < tilePixels; ++pixel) {
                    if (const std::int64_t tap = i - pixel * Stride; tap >= 0 && tap < Size) {
                        sums[pixel] = hn::MulAdd(x, taps[tap], sums[pixel]);
                    }
                }
            }
        }
        if (tile.clamp) {
            const V low = hn::Set(d, tile.clamp->low);
            const V high = hn::Set(d, tile.clamp->high);
            HWY_UNROLL(7)
            for (V& sum : sums) {
                sum = notAbove(notBelow(sum, low), high);
            }
        }
        float* out = tile.out + c;
        HWY_UNROLL(7)
        for (const V& sum : sums) {
            hn::StoreU(sum, d, out);
            out += channels;
        }
    }
}

template <std::int64_t Size, std::int64_t Stride>
void convolveRow(const PackedCall& call, std::int64_t row) {
    const auto& [depth, down, across] = call.shape.window.axes;
    const std::int64_t channels = call.shape.groups;
    const std::int64_t top = row % down.out * down.stride - down.before;
    const Interval taps = stepsWithin(top, down.dilation, down.size, down.in);
    const std::int64_t y =
        row / down.out * down.in + (taps.size() > 0 ? top + taps.begin * down.dilation : 0);
    Tile tile{.in = call.in + y * across.in * channels,
              .width = across.in,
              .weights = reinterpret_cast<const float*>(call.packed) + taps.begin * Size * channels,
              .rows = taps.size(),
              .rowStep = down.dilation * across.in * channels,
              .channels = channels,
              .bias = call.bias,
              .clamp = call.residual == nullptr ? clampOf(call) : std::nullopt};
    for (std::int64_t next = 0; next < across.out; next += tilePixels) {
        const std::int64_t x = std::min(next, across.out - tilePixels);  // the last may overlap
        tile.first = x * Stride - across.before;
        tile.out = call.out + (row * across.out + x) * channels;
        const bool meetsPadding =
            tile.first < 0 || tile.first + (tilePixels - 1) * Stride + Size > across.in;
        (meetsPadding ? convolveTile<Size, Stride, true> : convolveTile<Size, Stride, false>)(tile);
    }
    if (!tile.clamp) {
        finishPacked(call, {row * across.out, (row + 1) * across.out}, {0, channels});
    }
}

DepthwiseRow depthwiseRowFor(const ConvolutionShape& shape) {
    const auto& [depth, down, across] = shape.window.axes;
    if (lanes < 4 || depth != WindowAxis{} || across.dilation != 1 || across.stride > 2 ||
        across.out < tilePixels || shape.groups < lanes) {
        return nullptr;
    }
    const bool skips = across.stride == 2;
    switch (across.size) {
        case 3:
            return skips ? convolveRow<3, 2> : convolveRow<3, 1>;
        case 5:
            return skips ? convolveRow<5, 2> : convolveRow<5, 1>;
        case 7:
            return skips ? nullptr : convolveRow<7, 1>;
        default:
            return nullptr;
    }
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(depthwiseRowFor);

DepthwiseRow findDepthwiseRow(const ConvolutionShape& shape) {
    return HWY_DYNAMIC_DISPATCH(depthwiseRowFor)(shape);
}

}  // namespace nd::detail::cpu
#endif
