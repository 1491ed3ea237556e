#include <algorithm>
#include <array>
#include <cstdint>

#include "cpu/block.hpp"
#include "cpu/convolution/packed.hpp"
#include "cpu/convolution/window.hpp"
#include "cpu/threads/team.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convolution/packed_depthwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> d;
constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(d));

/// `Vectors` of channels, from `c` on, for `Pixels` neighbours, which are `skip` after the cursor.
/// Each vector has `count` lanes in use.
template <std::int64_t Pixels, std::int64_t Vectors>
HWY_INLINE void convolveTile(const PackedCall& call, const WindowCursor& cursor, std::int64_t skip,
                             std::int64_t c, std::int64_t count, float* out) {
    const std::int64_t channels = call.shape.groups;
    const std::int64_t tapStep = call.shape.window.axes.back().dilation * channels;
    const std::int64_t pixelStep = call.shape.window.axes.back().stride * channels;
    std::array<hn::Vec<decltype(d)>, Pixels * Vectors> sums;
    HWY_UNROLL(12)
    for (std::int64_t i = 0; i < Pixels * Vectors; ++i) {
        sums[i] = loadUpTo(d, call.bias + c + i % Vectors * lanes, count);
    }
    cursor.forEachRow([&](std::int64_t tap, std::int64_t pixel, std::int64_t taps) HWY_ATTR {
        const float* in = call.in + pixel * channels + skip * pixelStep + c;
        const float* weights = reinterpret_cast<const float*>(call.packed) + tap * channels + c;
        for (std::int64_t t = 0; t < taps; ++t, in += tapStep, weights += channels) {
            HWY_UNROLL(12)
            for (std::int64_t i = 0; i < Pixels * Vectors; ++i) {
                const std::int64_t lane = i % Vectors * lanes;
                sums[i] = hn::MulAdd(loadUpTo(d, in + i / Vectors * pixelStep + lane, count),
                                     loadUpTo(d, weights + lane, count), sums[i]);
            }
        }
    });
    HWY_UNROLL(12)
    for (std::int64_t i = 0; i < Pixels * Vectors; ++i) {
        storeUpTo(sums[i], d, out + (skip + i / Vectors) * channels + c + i % Vectors * lanes,
                  count);
    }
}

/// A window has few taps, so its loops cost as much as its sums unless a tile has many.
template <std::int64_t Pixels, std::int64_t Vectors>
HWY_NOINLINE HWY_FLATTEN void convolveChannels(const PackedCall& call, const WindowCursor& cursor,
                                               std::int64_t skip, float* out) {
    const std::int64_t channels = call.shape.groups;
    std::int64_t c = 0;
    for (; c + Vectors * lanes <= channels; c += Vectors * lanes) {
        convolveTile<Pixels, Vectors>(call, cursor, skip, c, lanes, out);
    }
    for (; c + lanes <= channels; c += lanes) {
        convolveTile<Pixels, 1>(call, cursor, skip, c, lanes, out);
    }
    if (c < channels) {
        convolveTile<Pixels, 1>(call, cursor, skip, c, channels - c, out);
    }
}

void convolvePixels(const PackedCall& call, Interval pixels) {
    WindowCursor cursor{call.shape.window, pixels.begin};
    cursor.forEachStretch(pixels.size(), [&](std::int64_t done, std::int64_t count) {
        float* const out = call.out + (pixels.begin + done) * call.shape.groups;
        const std::int64_t step = count >= 6 ? 6 : count >= 3 ? 3 : 1;
        const auto convolve = step == 6   ? convolveChannels<6, 2>
                              : step == 3 ? convolveChannels<3, 4>
                                          : convolveChannels<1, 6>;
        for (std::int64_t i = 0; i < count; i += step) {
            convolve(call, cursor, std::min(i, count - step), out);  // the last may overlap
        }
    });
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(convolvePixels);

void convolveDepthwise(const PackedCall& call) {
    const std::int64_t channels = call.shape.groups;
    const std::int64_t block = partsOf(elementsIn<float>(32 << 10), channels);  // stays in cache
    const std::int64_t grain = partsOf(memoryGrain, channels * call.shape.window.taps());
    const std::int64_t width = call.shape.window.axes[2].out;
    // A row that is far longer than the cache, as of audio, is better cut up.
    if (const DepthwiseRow convolveRow =
            width <= 16 * block ? findDepthwiseRow(call.shape) : nullptr) {
        parallelFor(call.images * call.shape.window.axes[1].out, partsOf(grain, width),
                    [&](std::int64_t begin, std::int64_t end) {
                        for (std::int64_t row = begin; row < end; ++row) {
                            convolveRow(call, row);
                        }
                    });
        return;
    }
    parallelFor(call.images * call.shape.window.outPixels(), grain,
                [&](std::int64_t begin, std::int64_t end) {
                    for (; begin < end; begin += block) {
                        const Interval pixels{begin, std::min(begin + block, end)};
                        HWY_DYNAMIC_DISPATCH(convolvePixels)(call, pixels);
                        finishPacked(call, pixels, {0, channels});
                    }
                });
}

}  // namespace nd::detail::cpu
#endif
