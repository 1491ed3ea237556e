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

/// The taps of one pixel that meet the input, as offsets into the input and the weights.
struct TapList {
    struct Tap {
        std::int64_t in;
        std::int64_t weights;
    };
    std::array<Tap, 64> taps;
    std::size_t count = 0;
};

/// out = start + the taps' terms, for `Vectors` whole vectors from channel `c` on.
template <std::size_t Vectors>
HWY_INLINE void addTaps(const FilterCall& call, const TapList& list, std::int64_t c,
                        const float* start, float* out) {
    std::array<hn::Vec<decltype(d)>, Vectors> sums;
    for (std::size_t v = 0; v < Vectors; ++v) {
        sums[v] = hn::LoadU(d, start + c + v * hn::Lanes(d));
    }
    for (std::size_t t = 0; t < list.count; ++t) {
        const float* const in = call.in + list.taps[t].in + c;
        const float* const weights = call.packed + list.taps[t].weights + c;
        for (std::size_t v = 0; v < Vectors; ++v) {
            sums[v] = hn::MulAdd(hn::LoadU(d, in + v * hn::Lanes(d)),
                                 hn::LoadU(d, weights + v * hn::Lanes(d)), sums[v]);
        }
    }
    for (std::size_t v = 0; v < Vectors; ++v) {
        hn::StoreU(sums[v], d, out + c + v * hn::Lanes(d));
    }
}

HWY_NOINLINE void addTapsToChannels(const FilterCall& call, const TapList& list, const float* start,
                                    float* out) {
    const std::int64_t channels = call.shape.groups;
    const std::int64_t width = widthOf(d);
    std::int64_t c = 0;
    for (; c + 4 * width <= channels; c += 4 * width) {
        addTaps<4>(call, list, c, start, out);
    }
    for (; c + width <= channels; c += width) {
        addTaps<1>(call, list, c, start, out);
    }
    if (const std::int64_t left = channels - c; left > 0) {
        auto sum = loadFirst(d, start + c, left);
        for (std::size_t t = 0; t < list.count; ++t) {
            sum = hn::MulAdd(loadFirst(d, call.in + list.taps[t].in + c, left),
                             loadFirst(d, call.packed + list.taps[t].weights + c, left), sum);
        }
        storeFirst(sum, d, out + c, left);
    }
}

void filterPixels(const FilterCall& call, Interval pixels) {
    const std::int64_t channels = call.shape.groups;
    const std::int64_t dilation = call.shape.window.axes.back().dilation;
    WindowCursor cursor{call.shape.window, pixels.begin};
    TapList list;
    for (std::int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel, cursor.advance()) {
        float* const out = call.out + pixel * channels;
        const float* start = call.bias;
        list.count = 0;
        cursor.forEachRow([&](std::int64_t tap, std::int64_t in, std::int64_t count) {
            for (std::int64_t t = 0; t < count; ++t) {
                if (list.count == list.taps.size()) {
                    addTapsToChannels(call, list, start, out);
                    start = out;
                    list.count = 0;
                }
                list.taps[list.count++] = {(in + t * dilation) * channels, (tap + t) * channels};
            }
        });
        addTapsToChannels(call, list, start, out);
    }
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(filterPixels);

void filterDepthwise(const FilterCall& call) {
    const std::int64_t channels = call.shape.groups;
    const std::int64_t block = partsOf(elementsIn<float>(8 << 10), channels);  // for the L1 cache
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
