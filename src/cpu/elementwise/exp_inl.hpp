// The exponential, on which softmax and most activations rest.
#if defined(ND_CPU_EXP_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef ND_CPU_EXP_INL_HPP
#undef ND_CPU_EXP_INL_HPP
#else
#define ND_CPU_EXP_INL_HPP
#endif

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>
#include <utility>

#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {

/// c0 + c1 x + c2 x^2 + ..., by Horner's rule in x^2, which halves the chain of dependent steps.
template <class V, class T, class... Higher>
HWY_INLINE V polynomial(V x, T c0, T c1, Higher... higher) {
    const hn::DFromV<V> d;
    const V lowest = hn::MulAdd(hn::Set(d, c1), x, hn::Set(d, c0));
    if constexpr (sizeof...(Higher) == 0) {
        return lowest;
    } else if constexpr (sizeof...(Higher) == 1) {
        return hn::MulAdd(hn::Set(d, higher...), hn::Mul(x, x), lowest);
    } else {
        return hn::MulAdd(polynomial(x, higher...), hn::Mul(x, x), lowest);
    }
}

/// The same in the fewest steps, for a caller that has other work to do meanwhile.
template <class V, class T, class... Higher>
HWY_INLINE V horner(V x, T c0, Higher... higher) {
    const hn::DFromV<V> d;
    if constexpr (sizeof...(Higher) == 0) {
        return hn::Set(d, c0);
    } else {
        return hn::MulAdd(horner(x, higher...), x, hn::Set(d, c0));
    }
}

/// The results of a step for each of `N` positions. The CPU overlaps steps that are written
/// side by side, but not whole chains as long as an exponential.
template <std::size_t N, class Step>
HWY_INLINE auto inLockstep(const Step& step) {
    return [&]<std::size_t... I>(std::index_sequence<I...>)
               HWY_ATTR { return std::array{step(I)...}; }(std::make_index_sequence<N>{});
}

/// e^x as 2^n e^r, where n is the whole number nearest to x / ln 2 and so |r| <= ln 2 / 2.
template <class T>
class Exponential {
    static constexpr bool isFloat = std::is_same_v<T, float>;
    static constexpr hn::ScalableTag<T> d{};

public:
    using V = hn::Vec<hn::ScalableTag<T>>;

    /// Up to this magnitude of x, both 2^n and e^x are normal numbers.
    static constexpr T ordinaryLimit = isFloat ? 86 : 707;

    /// e^x for any x.
    static HWY_INLINE V exp(V x) { return expTimes(x, of(1)); }

    /// factor * e^x for any x and a factor below 100. Where e^x is subnormal, the product keeps the
    /// digits that multiplying afterwards would have lost.
    static HWY_INLINE V expTimes(V x, V factor) {
        if (HWY_LIKELY(hn::AllTrue(d, hn::Le(hn::Abs(x), of(ordinaryLimit))))) {
            return ordinaryExpTimes(x, factor);
        }
        // 2^n is applied in two halves. The first product is exact, so an ordinary lane gets the
        // same bits as above. A lane that is sure to vanish is multiplied by 0, since some
        // processors take a hundred cycles to underflow.
        const auto vanishes = hn::Lt(x, of(-saturation));
        x = hn::IfThenElse(hn::Gt(x, of(saturation)), of(saturation), x);
        x = hn::IfThenZeroElse(vanishes, x);
        const V n = biasedExponentOf(x);
        const V first = hn::MulAdd(hn::Sub(n, of(bias)), of(0.5), of(bias));
        const V second = hn::Add(hn::Sub(n, first), of(bias));
        const V unscaled = hn::Mul(hn::Add(remainderExpm1(x, n), of(1)), factor);
        return hn::Mul(hn::Mul(unscaled, twoTo(first)),
                       hn::IfThenZeroElse(vanishes, twoTo(second)));
    }

    /// factor * e^x for NaN or |x| <= ordinaryLimit.
    static HWY_INLINE V ordinaryExpTimes(V x, V factor) {
        const V n = biasedExponentOf(x);
        return hn::Mul(hn::Mul(hn::Add(remainderExpm1(x, n), of(1)), factor), twoTo(n));
    }

    struct Parts {
        V scale;  ///< 2^n
        V r;
    };

    /// For NaN or |x| <= ordinaryLimit.
    static HWY_INLINE Parts split(V x) {
        const V n = biasedExponentOf(x);
        return {twoTo(n), remainderOf(x, n)};
    }

    /// e^r
    static HWY_INLINE V ofRemainder(V r) {
        return withFit([&](auto... q) HWY_ATTR { return horner(r, T{1}, T{1}, q...); });
    }

    /// e^x for NaN or x <= 0, as weights beside one of 1: 0 from about the least normal number
    /// down.
    template <std::size_t N>
    static HWY_INLINE std::array<V, N> weights(const std::array<V, N>& x) {
        // Here the exponent field of 2^n is 0, and so is 2^n.
        const V least = of((std::numeric_limits<T>::min_exponent - 2) * std::numbers::ln2_v<T>);
        const auto parts =
            inLockstep<N>([&](std::size_t i) HWY_ATTR { return split(notBelow(x[i], least)); });
        return inLockstep<N>([&](std::size_t i) HWY_ATTR {
            return hn::Mul(ofRemainder(parts[i].r), parts[i].scale);
        });
    }

    static HWY_INLINE V weight(V x) { return weights(std::array{x})[0]; }

    /// e^x - 1 for NaN or |x| <= ordinaryLimit. Either zero gives +0.
    static HWY_INLINE V ordinaryExpm1(V x) {
        const V n = biasedExponentOf(x);
        const V scale = twoTo(n);
        return hn::MulAdd(remainderExpm1(x, n), scale, hn::Sub(scale, of(1)));
    }

private:
    static constexpr int fractionBits = std::numeric_limits<T>::digits - 1;

    // Beyond this, e^x has overflowed, or is 0 even when multiplied by 100.
    static constexpr T saturation = isFloat ? 110 : 752;

    // Adding this rounds to a whole number n, and leaves the exponent field of 2^n in the low bits.
    static constexpr T bias = static_cast<T>((std::int64_t{3} << (fractionBits - 1)) +
                                             std::numeric_limits<T>::max_exponent - 1);

    static HWY_INLINE V of(T value) { return hn::Set(d, value); }

    static HWY_INLINE V biasedExponentOf(V x) {
        return hn::MulAdd(x, of(std::numbers::log2e_v<T>), of(bias));
    }

    static HWY_INLINE V twoTo(V biased) {
        const hn::RebindToUnsigned<hn::ScalableTag<T>> bits;
        return hn::BitCast(d, hn::ShiftLeft<fractionBits>(hn::BitCast(bits, biased)));
    }

    static HWY_INLINE V remainderOf(V x, V biased) {
        // The leading part of ln 2 is short enough for its product with n to be exact.
        constexpr T unit = isFloat ? 0x1p-16 : 0x1p-32;
        constexpr T ln2High =
            unit * static_cast<T>(static_cast<std::int64_t>(std::numbers::ln2 / unit));
        constexpr auto ln2Low = static_cast<T>(isFloat ? 0x1.7f7d1cp-20 : 0x1.a39ef35793c76p-33);
        const V n = hn::Sub(biased, of(bias));
        return hn::NegMulAdd(n, of(ln2Low), hn::NegMulAdd(n, of(ln2High), x));
    }

    // e^r - 1 is r + r^2 q(r). This hands on the coefficients of q, whose fits have relative errors
    // of 1.4e-8 and 4e-17.
    template <class Evaluate>
    static HWY_INLINE V withFit(const Evaluate& evaluate) {
        if constexpr (isFloat) {
            return evaluate(0.49999997f, 0.16666546f, 0.041667435f, 0.008366259f, 0.0013870646f);
        } else {
            return evaluate(0.5000000000000001, 0.16666666666666669, 0.04166666666662404,
                            0.008333333333330055, 0.0013888888917258783, 0.00019841269863090256,
                            2.4801521225947272e-05, 2.7557268403647185e-06, 2.76201217359992e-07,
                            2.5100412141868022e-08);
        }
    }

    static HWY_INLINE V remainderExpm1(V x, V biased) {
        const V r = remainderOf(x, biased);
        const V q = withFit([&](auto... all) HWY_ATTR { return polynomial(r, all...); });
        return hn::MulAdd(q, hn::Mul(r, r), r);
    }
};

}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
