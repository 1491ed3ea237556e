// The fast Fourier transform of one signal in each lane of a vector. Stockham's form goes back and
// forth between two buffers, and leaves the result in order.
#if defined(ND_CPU_STOCKHAM_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef ND_CPU_STOCKHAM_INL_HPP
#undef ND_CPU_STOCKHAM_INL_HPP
#else
#define ND_CPU_STOCKHAM_INL_HPP
#endif

#include <array>
#include <cstdint>
#include <utility>

#include "cpu/fourier/plan.hpp"
#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {

/// A complex number in each lane.
template <class T>
struct Phasors {
    using V = hn::Vec<hn::ScalableTag<T>>;

    V re;
    V im;

    static HWY_INLINE Phasors all(T real, T imag) {
        return {hn::Set(hn::ScalableTag<T>{}, real), hn::Set(hn::ScalableTag<T>{}, imag)};
    }

    HWY_INLINE Phasors operator+(const Phasors& b) const {
        return {hn::Add(re, b.re), hn::Add(im, b.im)};
    }
    HWY_INLINE Phasors operator-(const Phasors& b) const {
        return {hn::Sub(re, b.re), hn::Sub(im, b.im)};
    }
    HWY_INLINE Phasors operator*(const Phasors& b) const {
        return {hn::NegMulAdd(im, b.im, hn::Mul(re, b.re)),
                hn::MulAdd(im, b.re, hn::Mul(re, b.im))};
    }

    /// This, plus and minus i times `b`.
    HWY_INLINE Phasors plusTurned(const Phasors& b) const {
        return {hn::Sub(re, b.im), hn::Add(im, b.re)};
    }
    HWY_INLINE Phasors minusTurned(const Phasors& b) const {
        return {hn::Add(re, b.im), hn::Sub(im, b.re)};
    }

    HWY_INLINE Phasors plusMultiple(V factor, const Phasors& b) const {
        return {hn::MulAdd(factor, b.re, re), hn::MulAdd(factor, b.im, im)};
    }
};

template <class T>
class Stockham {
    using Z = Phasors<T>;

public:
    /// The length divides the order of the roots, and has no factor above `largestRadix`.
    Stockham(std::int64_t length, const T* roots, std::int64_t order)
        : length_(length), roots_(roots), order_(order) {}

    /// Overwrites both buffers, and returns the one that has the result.
    Z* transform(Z* from, Z* to) const {
        std::int64_t done = 1;
        for (std::int64_t left = length_, radix = 4; left > 1;) {
            if (left % radix != 0) {
                radix = radix == 4 ? 2 : radix == 2 ? 3 : radix + 2;
                continue;
            }
            left /= radix;
            const Pass pass{from, to, radix, left, done};
            radix == 4   ? run<4>(pass)
            : radix == 2 ? run<2>(pass)
            : radix == 3 ? run<3>(pass)
            : radix == 5 ? run<5>(pass)
                         : run<0>(pass);
            done *= radix;
            std::swap(from, to);
        }
        return from;
    }

private:
    /// From (radix, left, done) to (left, radix, done).
    struct Pass {
        const Z* from;
        Z* to;
        std::int64_t radix;
        std::int64_t left;
        std::int64_t done;
    };

    HWY_INLINE Z root(std::int64_t exponent) const {
        return Z::all(roots_[exponent], roots_[order_ + exponent]);
    }

    /// Transforms the terms `in[k * gap]`, and calls `put(j, result)`. Terms at the same distance
    /// from both ends share their cosines and sines.
    template <std::int64_t Radix, class Put>
    HWY_INLINE void butterfly(const Z* in, std::int64_t gap, std::int64_t radix, std::int64_t turn,
                              const Put& put) const {
        if constexpr (Radix == 2) {
            put(0, in[0] + in[gap]);
            put(1, in[0] - in[gap]);
        } else if constexpr (Radix == 4) {
            const Z evenSum = in[0] + in[2 * gap];
            const Z evenGap = in[0] - in[2 * gap];
            const Z oddSum = in[gap] + in[3 * gap];
            const Z oddGap = in[gap] - in[3 * gap];
            put(0, evenSum + oddSum);
            put(1, evenGap.minusTurned(oddGap));
            put(2, evenSum - oddSum);
            put(3, evenGap.plusTurned(oddGap));
        } else {
            constexpr std::size_t room = (Radix > 0 ? Radix : largestRadix) / 2;
            std::array<Z, room> sums;
            std::array<Z, room> gaps;
            const Z first = in[0];
            Z total = first;
            HWY_UNROLL(2)
            for (std::int64_t k = 1; k <= radix / 2; ++k) {
                sums[k - 1] = in[k * gap] + in[(radix - k) * gap];
                gaps[k - 1] = in[k * gap] - in[(radix - k) * gap];
                total = total + sums[k - 1];
            }
            put(0, total);
            HWY_UNROLL(2)
            for (std::int64_t j = 1; j <= radix / 2; ++j) {
                Z even = first;
                Z odd = Z::all(0, 0);
                std::int64_t exponent = 0;
                HWY_UNROLL(2)
                for (std::int64_t k = 1; k <= radix / 2; ++k) {
                    exponent += exponent + j < radix ? j : j - radix;
                    const Z factor = root(exponent * turn);
                    even = even.plusMultiple(factor.re, sums[k - 1]);
                    odd = odd.plusMultiple(factor.im, gaps[k - 1]);
                }
                put(j, even.plusTurned(odd));
                put(radix - j, even.minusTurned(odd));
            }
        }
    }

    /// A radix of 0 stands for any odd one.
    template <std::int64_t Radix>
    HWY_NOINLINE HWY_FLATTEN void run(const Pass pass) const {
        const Stockham own = *this;  // which the stores cannot change
        const std::int64_t radix = Radix > 0 ? Radix : pass.radix;
        const std::int64_t gap = pass.left * pass.done;
        const std::int64_t turn = order_ / radix;
        const std::int64_t step = turn / pass.left;
        for (std::int64_t q = 0; q < pass.done; ++q) {
            own.butterfly<Radix>(pass.from + q, gap, radix, turn,
                                 [&](std::int64_t j, const Z& z)
                                     HWY_ATTR { pass.to[j * pass.done + q] = z; });
        }
        for (std::int64_t p = 1; p < pass.left; ++p) {
            const Z* const in = pass.from + p * pass.done;
            Z* const out = pass.to + p * radix * pass.done;
            for (std::int64_t q = 0; q < pass.done; ++q) {
                own.butterfly<Radix>(
                    in + q, gap, radix, turn, [&](std::int64_t j, const Z& z) HWY_ATTR {
                        out[j * pass.done + q] = j == 0 ? z : z * own.root(j * p * step);
                    });
            }
        }
    }

    std::int64_t length_;
    const T* roots_;
    std::int64_t order_;
};

}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
