#pragma once

#include <cmath>
#include <numbers>

#include "cuda/kernels/access.hpp"

// Each `MapOp` on single values. A kernel switches on the op at run time: all its threads take the
// same branch, which costs little beside their loads.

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

constexpr bool givesBool(MapOp op) {
    return (op >= MapOp::IsNan && op <= MapOp::IsFinite) ||
           (op >= MapOp::Equal && op <= MapOp::LessEqual);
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
        case MapOp::BitwiseNot:     return ~x;
        case MapOp::BitwiseAnd:     return x & a;
        case MapOp::BitwiseOr:      return x | a;
        case MapOp::BitwiseXor:     return x ^ a;
        default:                    return applyShared(op, x, a, b);
    }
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
        case MapOp::Arctan2:        return std::atan2(x, a);
        case MapOp::FloorDivide:    return FloatDivisions<T>::floorDivide(x, a);
        case MapOp::Remainder:      return FloatDivisions<T>::remainder(x, a);
        case MapOp::TruncRemainder: return std::fmod(x, a);
        default:                    return std::pow(x, a);
    }
}

template <std::floating_point T>
ND_DEVICE T apply(MapOp op, T x, T a, T b) {
    const auto unit = [](T y) { return minimum(maximum(y, T{0}), T{1}); };
    switch (op) {
        case MapOp::Reciprocal:  return 1 / x;
        case MapOp::Sqrt:        return std::sqrt(x);
        case MapOp::Exp:         return std::exp(x);
        case MapOp::Expm1:       return std::expm1(x);
        case MapOp::Log:         return std::log(x);
        case MapOp::Log1p:       return std::log1p(x);
        case MapOp::Tanh:        return std::tanh(x);
        case MapOp::Erf:         return std::erf(x);
        case MapOp::Sigmoid:     return sigmoid(x);
        case MapOp::Silu:        return x * sigmoid(x);
        case MapOp::Gelu:        return x / 2 * std::erfc(x * T{-std::numbers::sqrt2_v<T> / 2});
        case MapOp::Softplus:    return maximum(x, T{0}) + std::log1p(std::exp(-std::fabs(x)));
        case MapOp::Softsign:    return x / (std::fabs(x) + 1);
        case MapOp::HardSwish:   return x * unit(x * (T{1} / 6) + T{0.5});
        case MapOp::Floor:       return std::floor(x);
        case MapOp::Ceil:        return std::ceil(x);
        case MapOp::Round:       return std::rint(x);
        case MapOp::Trunc:       return std::trunc(x);
        case MapOp::IsNan:       return std::isnan(x) ? 1 : 0;
        case MapOp::IsInf:       return std::isinf(x) ? 1 : 0;
        case MapOp::IsFinite:    return std::isfinite(x) ? 1 : 0;
        case MapOp::Negative:    return -x;
        case MapOp::Abs:         return std::fabs(x);
        case MapOp::Sign:        return x > 0 ? T{1} : (x < 0 ? T{-1} : std::fabs(x));
        case MapOp::Square:      return x * x;
        case MapOp::Divide:      return x / a;
        case MapOp::LeakyRelu:   return x > 0 ? x : x * a;
        case MapOp::Elu:         return x > 0 ? x : a * std::expm1(x);
        case MapOp::Add:         return x + a;
        case MapOp::Subtract:    return x - a;
        case MapOp::Multiply:    return x * a;
        case MapOp::IfPositive:  return x > 0 ? a : b;
        case MapOp::MultiplyAdd: return std::fma(x, a, b);
        case MapOp::HardSigmoid: return unit(x * a + b);
        case MapOp::ScaledTanh:  return a * std::tanh(b * x);
        case MapOp::Threshold:   return x > a ? x : b;
        default:                 return op == MapOp::Relu || op >= MapOp::Maximum ? applyShared(op, x, a, b)
                                                                                  : applyRare(op, x, a);
    }
}
// clang-format on

template <class T>
ND_DEVICE T apply(Pointwise function, T x) {
    return apply<T>(function.op, x, function.second, function.third);
}

}  // namespace nd::detail::cuda
