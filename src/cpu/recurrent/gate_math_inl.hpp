// Sigmoid and tanh in float32, for a recurrence that waits on each result. They have no branch and
// short chains, and stop before their division, so that a product of two needs only one.
#if defined(ND_CPU_GATE_MATH_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef ND_CPU_GATE_MATH_INL_HPP
#undef ND_CPU_GATE_MATH_INL_HPP
#else
#define ND_CPU_GATE_MATH_INL_HPP
#endif

#include <numbers>

#include "cpu/elementwise/exp_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {

template <class D>
class GateMath {
    using V = hn::Vec<D>;
    static constexpr D d{};

public:
    struct Quotient {
        V numerator;
        V denominator;

        HWY_INLINE V value() const { return hn::Div(numerator, denominator); }
        HWY_INLINE V over(V divisor) const {
            return hn::Div(numerator, hn::Mul(denominator, divisor));
        }
    };

    /// 1 + e^-x, which is 1 over the sigmoid. It is infinite below -88.4.
    static HWY_INLINE V sigmoidDivisor(V x) {
        // Adding this rounds to a whole number n, and leaves the exponent of 2^n in the low bits.
        constexpr float bias = 0x1.8p23f + 127;
        x = clamp(x, -89, 20);
        const V biased = hn::MulAdd(x, of(-std::numbers::log2e_v<float>), of(bias));
        const V n = hn::Sub(biased, of(bias));
#if HWY_NATIVE_FMA
        const V r = hn::MulAdd(n, of(std::numbers::ln2_v<float>), x);
#else
        // The leading part of ln 2 is short enough for its product with n to be exact.
        constexpr float high = 0x1p-16f * static_cast<int>(std::numbers::ln2 * 0x1p16);
        constexpr auto low = static_cast<float>(std::numbers::ln2 - high);
        const V r = hn::MulAdd(n, of(low), hn::MulAdd(n, of(high), x));
#endif
        // A minimax fit of e^-r, with a relative error of 1.1e-7.
        const V higher = polynomial(r, 0.4999923f, -0.16667116f, 0.041890275f, -0.0083125075f);
        const V power = hn::MulAdd(higher, hn::Mul(r, r), hn::Sub(of(1), r));
        const hn::RebindToUnsigned<D> bits;
        return hn::MulAdd(power, hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(bits, biased))),
                          of(1));
    }

    /// A minimax fit, with a relative error of 9.2e-9 before rounding.
    static HWY_INLINE Quotient tanh(V x) {
        constexpr float limit = 8.179f;  // with FMA, the quotient is 1 here and never more below
        x = clamp(x, -limit, limit);
        // The small term keeps the powers from becoming subnormal, which can take a hundred cycles.
        const V y = hn::MulAdd(x, x, of(0x1p-50f));
        return {hn::Mul(x, polynomial(y, 1.0f, 0.13431448f, 0.003555807f, 2.1619178e-05f,
                                      1.4806987e-08f)),
                polynomial(y, 1.0f, 0.46764776f, 0.026105158f, 0.0003384855f, 8.358772e-07f)};
    }

private:
    static HWY_INLINE V of(float value) { return hn::Set(d, value); }

    /// It keeps NaN.
    static HWY_INLINE V clamp(V x, float low, float high) {
        return isX86Target ? hn::Min(of(high), hn::Max(of(low), x))
                           : minimumOf(maximumOf(x, of(low)), of(high));
    }
};

}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
