#pragma once

#include <cmath>
#include <limits>
#include <numbers>

#include "cuda/kernels/access.hpp"

// Each `MapOp` on values in registers. A kernel switches on the op at run time, once for all that a
// thread holds: all threads take the same branch, which costs little beside their loads.

namespace nd::detail::cuda {

template <class T>
ND_DEVICE T maximum(T a, T b) {
    return b < a || isNan(a) ? a : b;
}

template <class T>
ND_DEVICE T minimum(T a, T b) {
    return a < b || isNan(a) ? a : b;
}

template <class T>
ND_DEVICE T sigmoid(T x) {
    const T small = std::exp(-std::fabs(x));
    return (x < 0 ? small : T{1}) / (1 + small);
}

/// For a factor whose product with a vanishing one should be 0 at -infinity, and not NaN.
template <class T>
ND_DEVICE T aboveMinusInfinity(T x) {
    return maximum(x, std::numeric_limits<T>::lowest());
}

constexpr bool givesBool(MapOp op) {
    using enum MapOp;
    return op == IsNan || op == IsInf || op == IsFinite || op == Equal || op == NotEqual ||
           op == Less || op == LessEqual;
}

// clang-format off
/// The ops that are the same for all types. A bool result is 0 or 1.
template <class T>
ND_DEVICE T applyShared(MapOp op, T x, T a, T b) {
    switch (op) {
        case MapOp::Relu:      return x <= 0 ? T{0} : x;
        case MapOp::Maximum:   return maximum(x, a);
        case MapOp::Minimum:   return minimum(x, a);
        case MapOp::Equal:     return x == a ? 1 : 0;
        case MapOp::NotEqual:  return x != a ? 1 : 0;
        case MapOp::Less:      return x < a ? 1 : 0;
        case MapOp::LessEqual: return x <= a ? 1 : 0;
        case MapOp::Where:     return x != 0 ? a : b;
        default:               return minimum(maximum(x, a), b);
    }
}

/// Narrower integers give the right low bits in this type.
ND_DEVICE inline std::int64_t apply(MapOp op, std::int64_t x, std::int64_t a, std::int64_t b) {
    using Ops = IntegerOps<std::int64_t>;
    switch (op) {
        case MapOp::Negative:       return Ops::negative(x);
        case MapOp::Abs:            return Ops::abs(x);
        case MapOp::Sign:           return Ops::sign(x);
        case MapOp::Square:         return Ops::square(x);
        case MapOp::Add:            return Ops::add(x, a);
        case MapOp::Subtract:       return Ops::subtract(x, a);
        case MapOp::Multiply:       return Ops::multiply(x, a);
        case MapOp::FloorDivide:    return Ops::floorDivide(x, a);
        case MapOp::Remainder:      return Ops::remainder(x, a);
        case MapOp::TruncDivide:    return Ops::truncDivide(x, a);
        case MapOp::TruncRemainder: return Ops::truncRemainder(x, a);
        case MapOp::Power:          return Ops::power(x, a);
        case MapOp::LeftShift:      return Ops::leftShift(x, a);
        case MapOp::RightShift:     return Ops::rightShift(x, a);
        case MapOp::BitwiseNot:     return ~x;
        case MapOp::BitwiseAnd:     return x & a;
        case MapOp::BitwiseOr:      return x | a;
        case MapOp::BitwiseXor:     return x ^ a;
        default:                    return applyShared(op, x, a, b);
    }
}

/// CUDA's `pow` may be off by two units in the last place, also where the result is a whole number.
/// A cast to an integer would then give 2 for 3 ^ 1.
template <class T>
ND_DEVICE T power(T base, T exponent) {
    constexpr T exactUpTo = T{2} / std::numeric_limits<T>::epsilon();
    const T rough = std::pow(base, exponent);
    const T size = std::fabs(rough);
    if (!(size > 1 && size <= exactUpTo) || base != std::trunc(base)) {
        return rough;
    }
    // An exponent is a whole number of halves, quarters or the like, and so the result is whole only
    // if that many square roots of the base are.
    while (exponent != std::trunc(exponent)) {
        exponent *= 2;
        base = std::sqrt(base);
        if (base != std::trunc(base)) {
            return rough;
        }
    }
    return static_cast<T>(IntegerOps<std::int64_t>::power(static_cast<std::int64_t>(base),
                                                          static_cast<std::int64_t>(exponent)));
}

/// These are long, or need a stack. Kept apart, they cost the others no registers.
template <class T>
ND_DEVICE ND_NO_INLINE T applyRare(MapOp op, T x, T a) {
    switch (op) {
        case MapOp::Log2:           return std::log2(x);
        case MapOp::Log10:          return std::log10(x);
        case MapOp::Sin:            return std::sin(x);
        case MapOp::Cos:            return std::cos(x);
        case MapOp::Tan:            return std::tan(x);
        case MapOp::Arcsin:         return std::asin(x);
        case MapOp::Arccos:         return std::acos(x);
        case MapOp::Arctan:         return std::atan(x);
        case MapOp::Sinh:           return std::sinh(x);
        case MapOp::Cosh:           return std::cosh(x);
        case MapOp::Arcsinh:        return std::asinh(x);
        case MapOp::Arccosh:        return std::acosh(x);
        case MapOp::Arctanh:        return std::atanh(x);
        case MapOp::Cbrt:           return std::cbrt(x);
        case MapOp::Hypot:          return std::hypot(x, a);
        case MapOp::CopySign:       return std::copysign(x, a);
        case MapOp::NextAfter:      return std::nextafter(x, a);
        case MapOp::Arctan2:        return std::atan2(x, a);
        case MapOp::Expm1:          return std::expm1(x);
        case MapOp::Log1p:          return std::log1p(x);
        case MapOp::Softplus:       return maximum(x, T{0}) + std::log1p(std::exp(-std::fabs(x)));
        case MapOp::Elu:            return x > 0 ? x : a * std::expm1(x);
        case MapOp::FloorDivide:    return FloatDivisions<T>::floorDivide(x, a);
        case MapOp::Remainder:      return FloatDivisions<T>::remainder(x, a);
        case MapOp::TruncRemainder: return std::fmod(x, a);
        default:                    return power(x, a);
    }
}

template <std::floating_point T, int count>
ND_DEVICE Pack<T, count> apply(MapOp op, const Pack<T, count>& first, const Pack<T, count>& second,
                               const Pack<T, count>& third) {
    const auto unit = [](T y) { return minimum(maximum(y, T{0}), T{1}); };
    const auto each = [&](const auto& function) {
        return packOf<count>([&](int k) -> T { return function(first.items[k], second.items[k], third.items[k]); });
    };
    const auto shared = [&](MapOp known) { return each([&](T x, T a, T b) { return applyShared(known, x, a, b); }); };
    switch (op) {
        case MapOp::Reciprocal:  return each([](T x, T, T) { return 1 / x; });
        case MapOp::Sqrt:        return each([](T x, T, T) { return std::sqrt(x); });
        case MapOp::Exp:         return each([](T x, T, T) { return std::exp(x); });
        case MapOp::Log:         return each([](T x, T, T) { return std::log(x); });
        case MapOp::Tanh:        return each([](T x, T, T) { return std::tanh(x); });
        case MapOp::Erf:         return each([](T x, T, T) { return std::erf(x); });
        case MapOp::Sigmoid:     return each([](T x, T, T) { return sigmoid(x); });
        case MapOp::Silu:        return each([](T x, T, T) { return aboveMinusInfinity(x) * sigmoid(x); });
        case MapOp::Gelu:        return each([](T x, T, T) { return aboveMinusInfinity(x) / 2 * std::erfc(x * T{-std::numbers::sqrt2_v<T> / 2}); });
        case MapOp::Softsign:    return each([](T x, T, T) { return x / (std::fabs(x) + 1); });
        case MapOp::HardSwish:   return each([&](T x, T, T) { return x * unit(x * (T{1} / 6) + T{0.5}); });
        case MapOp::Floor:       return each([](T x, T, T) { return std::floor(x); });
        case MapOp::Ceil:        return each([](T x, T, T) { return std::ceil(x); });
        case MapOp::Round:       return each([](T x, T, T) { return std::rint(x); });
        case MapOp::Trunc:       return each([](T x, T, T) { return std::trunc(x); });
        case MapOp::IsNan:       return each([](T x, T, T) { return std::isnan(x); });
        case MapOp::IsInf:       return each([](T x, T, T) { return std::isinf(x); });
        case MapOp::IsFinite:    return each([](T x, T, T) { return std::isfinite(x); });
        case MapOp::Negative:    return each([](T x, T, T) { return -x; });
        case MapOp::Abs:         return each([](T x, T, T) { return std::fabs(x); });
        case MapOp::Sign:        return each([](T x, T, T) { return x > 0 ? T{1} : (x < 0 ? T{-1} : std::fabs(x)); });
        case MapOp::Square:      return each([](T x, T, T) { return x * x; });
        case MapOp::Divide:      return each([](T x, T a, T) { return x / a; });
        case MapOp::LeakyRelu:   return each([](T x, T a, T) { return x > 0 ? x : x * a; });
        case MapOp::ChainProduct:  return each([](T x, T a, T) { return chainProductOf(x, a); });
        case MapOp::ChainQuotient: return each([](T x, T a, T) { return x == 0 || std::isinf(a) ? T{0} : x / a; });
        case MapOp::Add:         return each([](T x, T a, T) { return x + a; });
        case MapOp::Subtract:    return each([](T x, T a, T) { return x - a; });
        case MapOp::Multiply:    return each([](T x, T a, T) { return x * a; });
        case MapOp::IfPositive:  return each([](T x, T a, T b) { return x > 0 ? a : b; });
        case MapOp::MultiplyAdd: return each([](T x, T a, T b) { return std::fma(x, a, b); });
        case MapOp::HardSigmoid: return each([&](T x, T a, T b) { return unit(x * a + b); });
        case MapOp::ScaledTanh:  return each([](T x, T a, T b) { return a * std::tanh(b * x); });
        case MapOp::Threshold:   return each([](T x, T a, T b) { return x > a ? x : b; });
        case MapOp::Relu:        return shared(MapOp::Relu);
        case MapOp::Maximum:     return shared(MapOp::Maximum);
        case MapOp::Minimum:     return shared(MapOp::Minimum);
        case MapOp::Equal:       return shared(MapOp::Equal);
        case MapOp::NotEqual:    return shared(MapOp::NotEqual);
        case MapOp::Less:        return shared(MapOp::Less);
        case MapOp::LessEqual:   return shared(MapOp::LessEqual);
        case MapOp::Where:       return shared(MapOp::Where);
        case MapOp::Clip:        return shared(MapOp::Clip);
        default:                 return each([&](T x, T a, T) { return applyRare(op, x, a); });
    }
}
// clang-format on

template <std::floating_point T>
ND_DEVICE T apply(MapOp op, T x, T a, T b) {
    return apply<T, 1>(op, {x}, {a}, {b}).items[0];
}

/// For kernels that do much else, which hold one copy of the table among them.
template <class T, int count>
ND_DEVICE ND_NO_INLINE Pack<T, count> applyOutOfLine(MapOp op, Pack<T, count> first,
                                                     Pack<T, count> second, Pack<T, count> third) {
    return apply(op, first, second, third);
}

template <class T, int count>
ND_DEVICE Pack<T, count> applyOutOfLine(Pointwise function, Pack<T, count> x) {
    return applyOutOfLine(function.op, x, packOf<count>([&](int) -> T { return function.second; }),
                          packOf<count>([&](int) -> T { return function.third; }));
}

template <class T, int count>
ND_DEVICE Pack<T, count> apply(Pointwise function, const Pack<T, count>& x) {
    if (function.op == MapOp::Relu) {
        return packOf<count>([&](int k) { return applyShared<T>(MapOp::Relu, x.items[k], 0, 0); });
    }
    return applyOutOfLine(function, x);
}

template <std::floating_point T>
ND_DEVICE T apply(Pointwise function, T x) {
    if (function.op == MapOp::Sigmoid) {
        return sigmoid(x);
    }
    return function.op == MapOp::Tanh ? std::tanh(x) : applyOutOfLine<T, 1>(function, {x}).items[0];
}

}  // namespace nd::detail::cuda
