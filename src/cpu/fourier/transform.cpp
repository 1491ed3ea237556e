// Takes the lines of an array to a `Spectrum` and back, and shares them between threads.

#include <algorithm>
#include <array>
#include <cstdint>

#include "cpu/fourier/plan.hpp"
#include "cpu/threads/team.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/fourier/transform.cpp"
#include <hwy/foreach_target.h>

#include "cpu/fourier/spectrum_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

/// `Width` lines of a call. If there are too few left, the last is repeated.
template <class T, std::int64_t Width>
class LineGroup {
public:
    LineGroup(const FourierCall& call, const FourierPlan& plan, std::int64_t first, T* room)
        : call_(call),
          plan_(plan),
          first_(first),
          spectrum_(plan, static_cast<const T*>(call.table), room),
          x_(spectrum_.signals()) {}

    void run() const {
        const std::int64_t n = plan_.length;
        const std::int64_t half = n / 2 + 1;
        if (call_.kind == FourierKind::RealToHalf) {
            loadReal();
            spectrum_.transform(x_);
            if (plan_.isHalved()) {
                untangle(1);
            }
            std::fill_n(x_.im, Width, T{0});
            store(2 * half, half, 2, 1);
        } else if (call_.kind == FourierKind::HalfToReal) {
            load(2 * half, half, 2, 1);
            std::fill_n(x_.im, Width, T{0});
            plan_.isHalved() ? untangle(-1) : mirror();
            spectrum_.transform(x_.exchanged());
            plan_.isHalved() ? store(n, n / 2, 2, call_.inner) : store(n, n, 1, 0);
        } else {
            load(2 * n, n, 2, 1);
            spectrum_.transform(call_.kind == FourierKind::Inverse ? x_.exchanged() : x_);
            store(2 * n, n, 2, 1);
        }
    }

private:
    // A line has `length` numbers. Its `count` terms are `step` of those apart, and their imaginary
    // parts lie `gap` elements after the real ones. With a gap of 0 there are none.

    std::array<std::int64_t, Width> startsOf(std::int64_t length, bool isComplexArray) const {
        std::array<std::int64_t, Width> starts;
        for (std::int64_t w = 0; w < Width; ++w) {
            const std::int64_t line = std::min(first_ + w, call_.outer * call_.inner - 1);
            starts[w] = line / call_.inner * length * call_.inner +
                        line % call_.inner * (isComplexArray ? 2 : 1);
        }
        return starts;
    }

    HWY_NOINLINE void load(std::int64_t length, std::int64_t count, std::int64_t step,
                           std::int64_t gap) const {
        const auto starts = startsOf(length, call_.kind != FourierKind::RealToHalf);
        const T* __restrict const in = static_cast<const T*>(call_.in);
        T* __restrict const re = x_.re;
        T* __restrict const im = x_.im;
        const auto copy = [&](auto stride, auto offset) HWY_ATTR {
            for (std::int64_t i = 0; i < count; ++i) {
                for (std::int64_t w = 0; w < Width; ++w) {
                    re[i * Width + w] = in[starts[w] + i * stride];
                    im[i * Width + w] = offset != 0 ? in[starts[w] + i * stride + offset] : 0;
                }
            }
        };
        step* call_.inner == 2 && gap == 1 ? copy(two, one) : copy(step * call_.inner, gap);
    }

    HWY_NOINLINE void store(std::int64_t length, std::int64_t count, std::int64_t step,
                            std::int64_t gap) const {
        const auto starts = startsOf(length, call_.kind != FourierKind::HalfToReal);
        T* __restrict const out = static_cast<T*>(call_.out);
        const T* __restrict const re = x_.re;
        const T* __restrict const im = x_.im;
        const auto scale = static_cast<T>(call_.scale);
        const auto copy = [&](auto stride, auto offset) HWY_ATTR {
            for (std::int64_t i = 0; i < count; ++i) {
                for (std::int64_t w = 0; w < Width; ++w) {
                    out[starts[w] + i * stride] = re[i * Width + w] * scale;
                    if (offset != 0) {
                        out[starts[w] + i * stride + offset] = im[i * Width + w] * scale;
                    }
                }
            }
        };
        step* call_.inner == 2 && gap == 1 ? copy(two, one) : copy(step * call_.inner, gap);
    }

    void loadReal() const {
        const std::int64_t n = plan_.length;
        plan_.isHalved() ? load(n, n / 2, 2, call_.inner) : load(n, n, 1, 0);
    }

    /// Completes half a spectrum of an odd length.
    void mirror() const {
        for (std::int64_t k = 1; k <= plan_.length / 2; ++k) {
            for (std::int64_t w = 0; w < Width; ++w) {
                x_.re[(plan_.length - k) * Width + w] = x_.re[k * Width + w];
                x_.im[(plan_.length - k) * Width + w] = -x_.im[k * Width + w];
            }
        }
    }

    /// The core's real and imaginary parts are a signal's even and odd terms. This goes from the
    /// core's spectrum to the signal's half, or with the direction -1, to twice the core's.
    HWY_NOINLINE void untangle(T direction) const {
        const std::int64_t n = plan_.core;
        for (std::int64_t w = 0; w < Width; ++w) {
            const T a = x_.re[w];
            const T b = direction > 0 ? x_.im[w] : x_.re[n * Width + w];
            x_.re[w] = a + b;
            (direction > 0 ? x_.re[n * Width + w] : x_.im[w]) = a - b;
            x_.im[n * Width + w] = 0;
        }
        // The last two vectors of one line may overlap, and then agree but for rounding.
        constexpr std::int64_t terms = signalsAbreast<T> / Width;
        std::int64_t k = 1;
        for (; k + terms <= n - k + 1; k += terms) {
            untanglePair(hn::ScalableTag<T>{}, k, n - k + 1 - terms, direction);
        }
        for (; k <= n - k; ++k) {
            untanglePair(hn::CappedTag<T, 1>{}, k, n - k, direction);
        }
    }

    /// A vector from the term `near` on, and its mirror image, which starts at `far`.
    template <class D>
    HWY_INLINE void untanglePair(D d, std::int64_t near, std::int64_t far, T direction) const {
        using V = hn::Vec<D>;
        const auto mirrored = [d](V v) HWY_ATTR { return Width == 1 ? hn::Reverse(d, v) : v; };
        const auto root = [d](const T* at)
                              HWY_ATTR { return Width == 1 ? hn::LoadU(d, at) : hn::Set(d, *at); };
        const T* const cosines = static_cast<const T*>(call_.table) + plan_.halvingAt;
        const V cosine = root(cosines + near) * hn::Set(d, direction);
        const V sine = root(cosines + plan_.core + 1 + near);
        const V factor = hn::Set(d, direction > 0 ? T{0.5} : 1);
        const SplitSignals<T> a{x_.re + near * Width, x_.im + near * Width};
        const SplitSignals<T> b{x_.re + far * Width, x_.im + far * Width};
        const V farRe = mirrored(hn::LoadU(d, b.re));
        const V farIm = mirrored(hn::LoadU(d, b.im));
        const V sumRe = hn::LoadU(d, a.re) + farRe;
        const V sumIm = hn::LoadU(d, a.im) - farIm;
        const V gapRe = hn::LoadU(d, a.re) - farRe;
        const V gapIm = hn::LoadU(d, a.im) + farIm;
        const V turnedRe = hn::MulAdd(cosine, gapIm, sine * gapRe);
        const V turnedIm = hn::NegMulAdd(cosine, gapRe, sine * gapIm);
        hn::StoreU(mirrored((sumRe - turnedRe) * factor), d, b.re);
        hn::StoreU(mirrored((turnedIm - sumIm) * factor), d, b.im);
        hn::StoreU((sumRe + turnedRe) * factor, d, a.re);
        hn::StoreU((sumIm + turnedIm) * factor, d, a.im);
    }

    static constexpr std::integral_constant<std::int64_t, 1> one{};
    static constexpr std::integral_constant<std::int64_t, 2> two{};

    const FourierCall& call_;
    const FourierPlan& plan_;
    std::int64_t first_;
    Spectrum<T, Width> spectrum_;
    SplitSignals<T> x_;
};

template <class T, std::int64_t Width>
void transformInGroups(const FourierCall& call, const FourierPlan& plan, Scratch& scratch) {
    constexpr std::int64_t termsPerThread = 8192;
    const std::int64_t groups = partsOf(call.outer * call.inner, Width);
    const Team team{std::min(groups, groups * Width * plan.padded / termsPerThread)};
    const std::int64_t each = Spectrum<T, Width>::roomFor(plan);
    T* const room = takeElements<T>(scratch, team.size() * each);
    if (room == nullptr) {
        return;
    }
    team.share(groups, [&](std::int64_t begin, std::int64_t end, int member) {
        for (std::int64_t group = begin; group < end; ++group) {
            LineGroup<T, Width>{call, plan, group * Width, room + member * each}.run();
        }
    });
}

// Lines go abreast where one could not fill vectors, or lies scattered.
template <class T>
void transformAs(const FourierCall& call, Scratch& scratch) {
    constexpr std::int64_t lanes = signalsAbreast<T>;
    constexpr std::int64_t longestAbreast = 4096;  // which stays in the level-2 cache
    const FourierPlan plan{call.size};
    const bool isScattered = call.inner >= lanes && plan.padded <= longestAbreast;
    plan.rows < lanes || isScattered ? transformInGroups<T, lanes>(call, plan, scratch)
                                     : transformInGroups<T, 1>(call, plan, scratch);
}

void transformLines(const FourierCall& call, Scratch& scratch) {
    call.size.parts == DType::Float32 ? transformAs<float>(call, scratch)
                                      : transformAs<double>(call, scratch);
}

template <class T>
void transformFilterAs(const FourierPlan& plan, T* table, Scratch& scratch) {
    Spectrum<T, 1>{plan, table, takeElements<T>(scratch, Spectrum<T, 1>::roomFor(plan))}
        .transformPadded({table + plan.filterAt, table + plan.filterAt + plan.padded});
}

void filterFloat32(const FourierPlan& plan, float* table, Scratch& scratch) {
    transformFilterAs(plan, table, scratch);
}

void filterFloat64(const FourierPlan& plan, double* table, Scratch& scratch) {
    transformFilterAs(plan, table, scratch);
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail {
namespace cpu {

HWY_EXPORT(transformLines);
HWY_EXPORT(filterFloat32);
HWY_EXPORT(filterFloat64);

void transformFilter(const FourierPlan& plan, float* table, Scratch& scratch) {
    HWY_DYNAMIC_DISPATCH(filterFloat32)(plan, table, scratch);
}

void transformFilter(const FourierPlan& plan, double* table, Scratch& scratch) {
    HWY_DYNAMIC_DISPATCH(filterFloat64)(plan, table, scratch);
}

}  // namespace cpu

void transformOnHost(const FourierCall& call, Scratch& scratch) {
    using namespace cpu;
    HWY_DYNAMIC_DISPATCH(transformLines)(call, scratch);
}

}  // namespace nd::detail
#endif
