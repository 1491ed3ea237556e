// Elementary functions and activations on vectors of float or double, for every argument.
// tests/cpu/elementwise/accuracy_test.cpp holds each to its bound.
#if defined(ND_CPU_MATH_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef ND_CPU_MATH_INL_HPP
#undef ND_CPU_MATH_INL_HPP
#else
#define ND_CPU_MATH_INL_HPP
#endif

#include <array>
#include <cmath>
#include <limits>

#include <hwy/contrib/math/math-inl.h>

#include "cpu/elementwise/exp_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {

template <class T>
class Math {
    using D = hn::ScalableTag<T>;
    using V = hn::Vec<D>;
    using Mask = hn::Mask<D>;
    using Exp = Exponential<T>;
    using Limits = std::numeric_limits<T>;
    static constexpr D d{};

public:
    static HWY_INLINE V exp(V x) { return Exp::exp(x); }

    static HWY_INLINE V expm1(V x) {
        const V limited = atLeast(x, -Exp::ordinaryLimit);
        return hn::CopySign(where<Exp::ordinaryExpm1>(isOrdinary(limited), limited, std::expm1), x);
    }

    static HWY_INLINE V log(V x) { return where<hn::Log<D, V>>(hasLog(x), x, std::log); }
    static HWY_INLINE V log2(V x) { return where<hn::Log2<D, V>>(hasLog(x), x, std::log2); }
    static HWY_INLINE V log10(V x) { return where<hn::Log10<D, V>>(hasLog(x), x, std::log10); }

    static HWY_INLINE V log1p(V x) {
        return hn::CopySign(where<hn::Log1p<D, V>>(hasLog(hn::Add(x, of(1))), x, std::log1p), x);
    }

    static HWY_INLINE V sin(V x) { return where<reducibleSin>(isReducible(x), x, std::sin); }
    static HWY_INLINE V cos(V x) { return where<reducibleCos>(isReducible(x), x, std::cos); }
    static HWY_INLINE V tan(V x) { return where<reducibleTan>(isReducible(x), x, std::tan); }
    static HWY_INLINE V arcsin(V x) { return where<hn::Asin<D, V>>(within(x, 1), x, std::asin); }
    static HWY_INLINE V arccos(V x) { return where<hn::Acos<D, V>>(within(x, 1), x, std::acos); }
    static HWY_INLINE V arctan(V x) { return where<hn::Atan<D, V>>(hn::IsFinite(x), x, std::atan); }

    static HWY_INLINE V sinh(V x) { return where<ordinarySinh>(isOrdinary(x), x, std::sinh); }
    static HWY_INLINE V cosh(V x) { return where<ordinaryCosh>(isOrdinary(x), x, std::cosh); }

    static HWY_INLINE V tanh(V x) {
        const V a = atMost(hn::Abs(x), 20);  // from where on even a double rounds to 1
        const V e = Exp::ordinaryExpm1(hn::Add(a, a));
        return hn::CopySignToAbs(hn::Div(e, hn::Add(e, of(2))), x);
    }

    static HWY_INLINE V sigmoid(V x) {
        const V e = Exp::exp(minusAbs(x));
        return hn::Div(hn::IfThenElse(isNegative(x), e, of(1)), hn::Add(e, of(1)));
    }

    static HWY_INLINE V softplus(V x) {
        const V e = Exp::exp(minusAbs(x));
        const V excess = hn::Log1p(d, hn::IfThenZeroElse(hn::IsNaN(x), e));
        return hn::Add(hn::IfThenZeroElse(isNegative(x), x), excess);
    }

    static HWY_INLINE V elu(V x, V alpha) {
        const Mask isPositive = hn::Gt(x, of(0));
        const V limited = atLeast(hn::IfThenZeroElse(isPositive, x), -Exp::ordinaryLimit);
        const V curve = hn::CopySign(Exp::ordinaryExpm1(limited), x);
        return hn::IfThenElse(isPositive, x, hn::Mul(alpha, curve));
    }

    /// Float only. Below 1 it is x + x p(x^2), and above 1 - e^q(|x| - 1). The minimax fits have
    /// errors of 1.5e-9 and 1.6e-8.
    static HWY_INLINE V erf(V x) {
        const V a = atMost(hn::Abs(x), 4);  // from where on a float rounds to 1
        const V p = polynomial(hn::Mul(a, a), 0.12837917f, -0.37612626f, 0.11283579f, -0.026853347f,
                               0.005187162f, -0.0007997853f, 7.806903e-05f);
        const V q = polynomial(hn::Sub(a, of(1)), -1.8496056f, -2.63896f, -0.8432181f, -0.04104715f,
                               0.009046319f, -0.0011569681f);
        const V large = hn::Sub(of(1), Exp::ordinaryExpTimes(q, of(1)));
        return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(a, of(1)), hn::MulAdd(a, p, a), large), x);
    }

private:
    static HWY_INLINE V of(T value) { return hn::Set(d, value); }
    static HWY_INLINE V minusAbs(V x) { return hn::Or(x, hn::SignBit(d)); }
    static HWY_INLINE Mask isNegative(V x) { return hn::Lt(x, of(0)); }
    static HWY_INLINE Mask within(V x, T limit) { return hn::Le(hn::Abs(x), of(limit)); }
    static HWY_INLINE Mask isOrdinary(V x) { return within(x, Exp::ordinaryLimit); }

    static HWY_INLINE Mask hasLog(V x) {
        return hn::And(hn::Ge(x, of(Limits::min())), hn::Le(x, of(Limits::max())));
    }

    // These keep NaN, which Highway's Min and Max do on some targets only.
    static HWY_INLINE V atMost(V x, T high) {
        return hn::IfThenElse(hn::Gt(x, of(high)), of(high), x);
    }
    static HWY_INLINE V atLeast(V x, T low) {
        return hn::IfThenElse(hn::Lt(x, of(low)), of(low), x);
    }

    // The range that Highway states for its sine and cosine. They lose the sign of 0, and may
    // overshoot 1 by an ulp.
    static HWY_INLINE Mask isReducible(V x) { return within(x, 39000); }
    static HWY_INLINE V reducibleCos(V x) { return hn::Clamp(hn::Cos(d, x), of(-1), of(1)); }
    static HWY_INLINE V reducibleSin(V x) {
        return hn::IfThenElse(hn::Eq(x, of(0)), x, hn::Clamp(hn::Sin(d, x), of(-1), of(1)));
    }
    static HWY_INLINE V reducibleTan(V x) { return hn::Div(reducibleSin(x), reducibleCos(x)); }

    static HWY_INLINE V ordinarySinh(V x) {
        const V e = Exp::ordinaryExpm1(hn::Abs(x));
        return hn::CopySignToAbs(hn::Mul(hn::Add(e, hn::Div(e, hn::Add(e, of(1)))), of(0.5)), x);
    }

    static HWY_INLINE V ordinaryCosh(V x) {
        const V e = Exp::ordinaryExpTimes(hn::Abs(x), of(1));
        return hn::MulAdd(e, of(0.5), hn::Div(of(0.5), e));
    }

    // `vector` for the valid lanes and `scalar` for the others. `vector` never sees an invalid
    // value, and may take Highway's tag first.
    template <auto vector>
    static HWY_INLINE V where(Mask isValid, V x, T (*scalar)(T)) {
        V y = hn::IfThenElse(isValid, x, of(1));
        if constexpr (std::is_invocable_v<decltype(vector), D, V>) {
            y = vector(d, y);
        } else {
            y = vector(y);
        }
        if (HWY_LIKELY(hn::AllTrue(d, isValid))) {
            return y;
        }
        LaneValues values;
        LaneValues done;
        hn::StoreU(hn::IfThenElse(isValid, y, x), d, values.data());
        hn::StoreU(hn::IfThenElseZero(isValid, of(1)), d, done.data());
        finishLanes(values, done, scalar);
        return hn::LoadU(d, values.data());
    }

    using LaneValues = std::array<T, hn::MaxLanes(D{})>;

    static HWY_NOINLINE void finishLanes(LaneValues& values, const LaneValues& done,
                                         T (*scalar)(T)) {
        for (std::size_t i = 0; i < hn::Lanes(d); ++i) {
            if (done[i] == 0) {
                values[i] = scalar(values[i]);
            }
        }
    }
};

}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
