#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "cpu/block.hpp"
#include "cpu/kernels.hpp"
#include "cpu/team.hpp"
#include "cpu/window.hpp"

namespace nd::detail::cpu {
namespace {

/// Pools a few channels side by side, so that they share the work of finding the taps. They are
/// `Adjacent` in memory, or else each is a plane.
template <class T, bool Adjacent>
class Pooler {
public:
    /// Planes may all fall into one set of the level-1 cache, which has eight ways.
    static constexpr std::int64_t width = Adjacent ? 64 : 8;

    /// Takes the channels from `first` on, of the given image.
    Pooler(const PoolCall& call, std::int64_t image, std::int64_t first)
        : call_(call),
          count_(std::min(width, (Adjacent ? call.inner : call.outer) - first)),
          inPlane_(call.window.inPixels()),
          outPlane_(call.window.outPixels()),
          in_(static_cast<T*>(call.in) + image * inPlane_ * call.inner + first * step(inPlane_)),
          outStart_(image * outPlane_ * call.inner + first * step(outPlane_)) {}

    void run(Interval pixels) {
        if (call_.backward) {
            clearInput();
        }
        WindowCursor cursor{call_.window, pixels.begin};
        for (std::int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel, cursor.advance()) {
            const std::int64_t at = outStart_ + pixel * call_.inner;
            T* const out = static_cast<T*>(call_.out) + at;
            if (call_.kind != Pooling::Max) {
                call_.backward ? spreadMean(cursor, out) : mean(cursor, out);
            } else if (call_.backward) {
                spreadMaximum(out, call_.positions + at);
            } else if (call_.positions != nullptr) {
                locate(cursor, out, call_.positions + at);
            } else {
                maximum(cursor, out);
            }
        }
    }

private:
    using Values = std::array<T, width>;

    static std::int64_t step(std::int64_t plane) { return Adjacent ? 1 : plane; }

    /// Calls `visit(pixel, channel, element)` for all that the window covers.
    template <class Visit>
    void forEachInput(const WindowCursor& cursor, const Visit& visit) const {
        const std::int64_t dilation = call_.window.axes.back().dilation;
        cursor.forEachRow([&](std::int64_t /*tap*/, std::int64_t pixel, std::int64_t taps) {
            for (; taps > 0; --taps, pixel += dilation) {
                T* const in = in_ + pixel * call_.inner;
                for (std::int64_t c = 0; c < count_; ++c) {
                    visit(pixel, c, in[c * step(inPlane_)]);
                }
            }
        });
    }

    template <class U>
    void store(const std::array<U, width>& values, U* out) const {
        for (std::int64_t c = 0; c < count_; ++c) {
            out[c * step(outPlane_)] = values[c];
        }
    }

    T shareOf(const WindowCursor& cursor) const {
        return 1 / static_cast<T>(call_.kind == Pooling::Mean ? cursor.tapsInInput()
                                                              : cursor.tapsInPaddedInput());
    }

    Values maxima(const WindowCursor& cursor) const {
        Values best;
        best.fill(-std::numeric_limits<T>::infinity());
        Values nans{};  // kept apart, since a plain maximum is one instruction with no branch
        forEachInput(cursor, [&](std::int64_t /*pixel*/, std::int64_t c, T value) {
            best[c] = std::max(best[c], value);
            nans[c] += value != value ? value : T{0};
        });
        for (std::int64_t c = 0; c < width; ++c) {
            best[c] = nans[c] == 0 ? best[c] : nans[c];
        }
        return best;
    }

    void maximum(const WindowCursor& cursor, T* out) const { store(maxima(cursor), out); }

    // Random data would mispredict a branch at every other tap, so the choice is arithmetic.
    void locate(const WindowCursor& cursor, T* out, std::int64_t* positions) const {
        const Values best = maxima(cursor);
        std::array<std::uint64_t, width> first;
        first.fill(UINT64_MAX);
        forEachInput(cursor, [&](std::int64_t pixel, std::int64_t c, T value) {
            const std::uint64_t isBest =
                !(value < best[c]) & (best[c] == best[c] || value != value);
            first[c] = std::min(first[c], static_cast<std::uint64_t>(pixel) | (isBest - 1));
        });
        store(best, out);
        store(first, reinterpret_cast<std::uint64_t*>(positions));
    }

    void mean(const WindowCursor& cursor, T* out) const {
        Values sums{};
        forEachInput(cursor,
                     [&](std::int64_t /*pixel*/, std::int64_t c, T value) { sums[c] += value; });
        const T share = shareOf(cursor);
        for (T& sum : sums) {
            sum *= share;
        }
        store(sums, out);
    }

    void clearInput() const {
        for (std::int64_t i = 0; i < (Adjacent ? inPlane_ : 1); ++i) {
            std::fill_n(in_ + i * call_.inner, count_ * step(inPlane_), T{0});
        }
    }

    void spreadMean(const WindowCursor& cursor, const T* out) const {
        const T share = shareOf(cursor);
        forEachInput(cursor, [&](std::int64_t /*pixel*/, std::int64_t c, T& value) {
            value += out[c * step(outPlane_)] * share;
        });
    }

    void spreadMaximum(const T* out, const std::int64_t* positions) const {
        for (std::int64_t c = 0; c < count_; ++c) {
            if (const std::int64_t pixel = positions[c * step(outPlane_)]; pixel >= 0) {
                in_[pixel * call_.inner + c * step(inPlane_)] += out[c * step(outPlane_)];
            }
        }
    }

    const PoolCall& call_;
    std::int64_t count_;
    std::int64_t inPlane_;
    std::int64_t outPlane_;
    T* in_;
    std::int64_t outStart_;
};

template <class T, bool Adjacent>
void poolAs(const PoolCall& call) {
    constexpr std::int64_t width = Pooler<T, Adjacent>::width;
    const std::int64_t pixels = call.window.outPixels();
    const std::int64_t bundles = partsOf(Adjacent ? call.inner : call.outer, width);
    // Windows may overlap, so the gradient of an image is one thread's.
    constexpr std::int64_t stretch = 1024;
    const std::int64_t parts = call.backward ? 1 : partsOf(pixels, stretch);
    const std::int64_t grain =
        memoryGrain / (width * (pixels / parts + 1)) / call.window.taps() + 1;
    parallelFor(
        (Adjacent ? call.outer : 1) * bundles * parts, grain,
        [&](std::int64_t begin, std::int64_t end) {
            for (std::int64_t i = begin; i < end; ++i) {
                Pooler<T, Adjacent>{call, i / parts / bundles, i / parts % bundles * width}.run(
                    partOf(pixels, 1, i % parts, parts));
            }
        });
}

}  // namespace

void pool(const PoolCall& call) {
    const bool single = call.dtype == DType::Float32;
    if (call.inner == 1) {
        (single ? poolAs<float, false> : poolAs<double, false>)(call);
    } else {
        (single ? poolAs<float, true> : poolAs<double, true>)(call);
    }
}

}  // namespace nd::detail::cpu
