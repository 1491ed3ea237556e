// The elementwise ops that take a few instructions, on vectors of float and double.
#if defined(ND_CPU_ARITHMETIC_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef ND_CPU_ARITHMETIC_INL_HPP
#undef ND_CPU_ARITHMETIC_INL_HPP
#else
#define ND_CPU_ARITHMETIC_INL_HPP
#endif

#include <limits>

#include "cpu/elementwise/math_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {

// Highway's Ne, Min, Max and rounding treat NaN or -0 differently from target to target, so those
// ops are built from ones that do not.
template <class T>
struct Arithmetic {
    using D = hn::ScalableTag<T>;
    using V = hn::Vec<D>;
    using Mask = hn::Mask<D>;

    static V of(T value) { return hn::Set(D{}, value); }
    static V oneIf(Mask mask) { return hn::IfThenElseZero(mask, of(1)); }

    static V reciprocal(V x) { return hn::Div(of(1), x); }
    static V sqrt(V x) { return hn::Sqrt(x); }
    static V negative(V x) { return hn::Neg(x); }
    static V abs(V x) { return hn::Abs(x); }
    static V square(V x) { return hn::Mul(x, x); }
    static V relu(V x) { return hn::IfThenZeroElse(lessEqual(x, of(0)), x); }
    static V sign(V x) { return ifPositive(x, of(1), where(less(x, of(0)), of(-1), abs(x))); }

    // From `whole` on, numbers are 1 or more apart, so adding it rounds off a fraction.
    static V round(V x) {
        const V whole = of(1 / std::numeric_limits<T>::epsilon());
        const V rounded = hn::CopySignToAbs(subtract(add(abs(x), whole), whole), x);
        return where(less(abs(x), whole), rounded, x);
    }
    static V floor(V x) { return subtract(round(x), oneIf(less(x, round(x)))); }
    static V ceil(V x) { return negative(floor(negative(x))); }
    static V trunc(V x) { return hn::CopySignToAbs(floor(abs(x)), x); }

    static Mask isNan(V x) { return hn::IsNaN(x); }
    static Mask isInf(V x) { return hn::IsInf(x); }
    static Mask isFinite(V x) { return hn::IsFinite(x); }

    static V add(V a, V b) { return hn::Add(a, b); }
    static V subtract(V a, V b) { return hn::Sub(a, b); }
    static V multiply(V a, V b) { return hn::Mul(a, b); }
    static V divide(V a, V b) { return hn::Div(a, b); }
    static V chainProduct(V a, V b) { return chainProductOf(D{}, a, b); }
    static V chainQuotient(V a, V b) {
        return hn::IfThenZeroElse(hn::Or(equal(a, of(0)), isInf(b)), divide(a, b));
    }
    static V leakyRelu(V x, V slope) { return ifPositive(x, x, multiply(x, slope)); }
    static V maximum(V a, V b) { return maximumOf(a, b); }
    static V minimum(V a, V b) { return minimumOf(a, b); }

    static Mask equal(V a, V b) { return hn::Eq(a, b); }
    static Mask notEqual(V a, V b) { return hn::Not(equal(a, b)); }
    static Mask less(V a, V b) { return hn::Lt(a, b); }
    static Mask lessEqual(V a, V b) { return hn::Le(a, b); }

    static V where(Mask condition, V a, V b) { return hn::IfThenElse(condition, a, b); }
    static V clip(V x, V low, V high) { return minimum(maximum(x, low), high); }
    static V ifPositive(V x, V a, V b) { return where(less(of(0), x), a, b); }
    static V multiplyAdd(V x, V a, V b) { return hn::MulAdd(x, a, b); }
    static V hardSigmoid(V x, V a, V b) { return clip(multiplyAdd(x, a, b), of(0), of(1)); }
    static V hardSwish(V x) {  // the product keeps a NaN
        return multiply(x, hn::Clamp(multiplyAdd(x, of(T{1} / 6), of(0.5)), of(0), of(1)));
    }
    static V softsign(V x) { return divide(x, add(abs(x), of(1))); }
    static V scaledTanh(V x, V a, V b) { return multiply(a, Math<T>::tanh(multiply(b, x))); }
    static V threshold(V x, V a, V b) { return where(less(a, x), x, b); }
};

}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
