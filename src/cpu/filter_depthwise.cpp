#include <algorithm>
#include <array>
#include <cstdint>

#include "cpu/block.hpp"
#include "cpu/filter.hpp"
#include "cpu/team.hpp"
#include "cpu/window.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/filter_depthwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> d;

/// One vector of channels, from `c` on, for `Pixels` neighbours, which are `skip` after the cursor.
template <std::int64_t Pixels>
HWY_INLINE void filterVector(const FilterCall& call, const WindowCursor& cursor, std::int64_t skip,
                             std::int64_t c, std::int64_t count, float* out) {
    const std::int64_t channels = call.shape.groups;
    const std::int64_t tapStep = call.shape.window.axes.back().dilation * channels;
    const std::int64_t pixelStep = call.shape.window.axes.back().stride * channels;
    std::array<hn::Vec<decltype(d)>, Pixels> sums;
    HWY_UNROLL(6)
    for (auto& sum : sums) {
        sum = loadUpTo(d, call.bias + c, count);
    }
    cursor.forEachRow([&](std::int64_t tap, std::int64_t pixel, std::int64_t taps) HWY_ATTR {
        const float* const in = call.in + pixel * channels + skip * pixelStep + c;
        for (std::int64_t t = 0; t < taps; ++t) {
            const auto weights = loadUpTo(d, call.packed + (tap + t) * channels + c, count);
            HWY_UNROLL(6)
            for (std::int64_t i = 0; i < Pixels; ++i) {
                sums[i] = hn::MulAdd(loadUpTo(d, in + t * tapStep + i * pixelStep, count), weights,
                                     sums[i]);
            }
        }
    });
    HWY_UNROLL(6)
    for (std::int64_t i = 0; i < Pixels; ++i) {
        storeUpTo(sums[i], d, out + (skip + i) * channels + c, count);
    }
}

template <std::int64_t Pixels>
HWY_NOINLINE HWY_FLATTEN void filterChannels(const FilterCall& call, const WindowCursor& cursor,
                                             std::int64_t skip, float* out) {
    const std::int64_t channels = call.shape.groups;
    std::int64_t c = 0;
    for (; c + widthOf(d) <= channels; c += widthOf(d)) {
        filterVector<Pixels>(call, cursor, skip, c, widthOf(d), out);
    }
    if (c < channels) {
        filterVector<Pixels>(call, cursor, skip, c, channels - c, out);
    }
}

void filterPixels(const FilterCall& call, Interval pixels) {
    constexpr std::int64_t together = 6;
    WindowCursor cursor{call.shape.window, pixels.begin};
    cursor.forEachStretch(pixels.size(), [&](std::int64_t done, std::int64_t count) {
        float* const out = call.out + (pixels.begin + done) * call.shape.groups;
        // The last group overlaps the one before it.
        const std::int64_t step = count >= together ? together : 1;
        for (std::int64_t i = 0; i < count; i += step) {
            (step == 1 ? filterChannels<1>
                       : filterChannels<together>)(call, cursor, std::min(i, count - step), out);
        }
    });
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(filterPixels);

void filterDepthwise(const FilterCall& call) {
    const std::int64_t channels = call.shape.groups;
    const std::int64_t block = partsOf(elementsIn<float>(32 << 10), channels);  // stays in cache
    const std::int64_t grain = partsOf(memoryGrain, channels * call.shape.window.taps());
    parallelFor(call.images * call.shape.window.outPixels(), grain,
                [&](std::int64_t begin, std::int64_t end) {
                    for (; begin < end; begin += block) {
                        const Interval pixels{begin, std::min(begin + block, end)};
                        HWY_DYNAMIC_DISPATCH(filterPixels)(call, pixels);
                        finishFilter(call, pixels, {0, channels});
                    }
                });
}

}  // namespace nd::detail::cpu
#endif
