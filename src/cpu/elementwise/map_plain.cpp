// Elementwise ops as plain loops: all of those on integers and bool, and the floating ones that are
// left to libm.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <type_traits>

#include "backend/elements.hpp"
#include "core/dtypes.hpp"
#include "cpu/elementwise/plain_loop.hpp"

namespace nd::detail::cpu {
namespace {

template <class T>
struct BoolOrIntegerOps {
    static T maximum(T a, T b) { return a > b ? a : b; }
    static T minimum(T a, T b) { return a < b ? a : b; }
    static bool equal(T a, T b) { return a == b; }
    static bool notEqual(T a, T b) { return a != b; }
    static bool less(T a, T b) { return a < b; }
    static bool lessEqual(T a, T b) { return a <= b; }
    static T bitwiseNot(T x) { return bitwiseXor(x, static_cast<T>(-1)); }
    static T bitwiseAnd(T a, T b) { return static_cast<T>(a & b); }
    static T bitwiseOr(T a, T b) { return static_cast<T>(a | b); }
    static T bitwiseXor(T a, T b) { return static_cast<T>(a ^ b); }
    static T where(bool condition, T a, T b) { return condition ? a : b; }
    static T clip(T x, T low, T high) { return minimum(maximum(x, low), high); }
};

template <class T>
struct LibmOps : FloatDivisions<T> {
    static T erf(T x) { return std::erf(x); }
    static T arcsinh(T x) { return std::asinh(x); }
    static T arccosh(T x) { return std::acosh(x); }
    static T arctanh(T x) { return std::atanh(x); }
    static T cbrt(T x) { return std::cbrt(x); }
    static T hypot(T a, T b) { return std::hypot(a, b); }
    static T copySign(T a, T b) { return std::copysign(a, b); }
    static T nextAfter(T a, T b) { return std::nextafter(a, b); }
    static T arctan2(T y, T x) { return std::atan2(y, x); }
    static T truncRemainder(T a, T b) { return std::fmod(a, b); }
    static T power(T base, T exponent) { return std::pow(base, exponent); }

    // The tail magnifies the rounding of erfc's argument x^2 times, so it takes a wider type.
    static T gelu(T x) { return x < T{-1.5} ? static_cast<T>(geluIn<long double>(x)) : geluIn(x); }

    template <class Wide>
    static Wide geluIn(Wide x) {
        const Wide half =
            std::max(x, std::numeric_limits<Wide>::lowest()) / 2;  // times 0 is not NaN
        return half * std::erfc(x * (-std::numbers::sqrt2_v<Wide> / 2));
    }
};

// clang-format off
template <class T, class Ops = BoolOrIntegerOps<T>>
const MapKernel* boolOrIntegerKernel(MapOp op) {
    switch (op) {
        case MapOp::Maximum:        return &cheapLoop<Ops::maximum>;
        case MapOp::Minimum:        return &cheapLoop<Ops::minimum>;
        case MapOp::Equal:          return &cheapLoop<Ops::equal>;
        case MapOp::NotEqual:       return &cheapLoop<Ops::notEqual>;
        case MapOp::Less:           return &cheapLoop<Ops::less>;
        case MapOp::LessEqual:      return &cheapLoop<Ops::lessEqual>;
        case MapOp::BitwiseNot:     return &cheapLoop<Ops::bitwiseNot>;
        case MapOp::BitwiseAnd:     return &cheapLoop<Ops::bitwiseAnd>;
        case MapOp::BitwiseOr:      return &cheapLoop<Ops::bitwiseOr>;
        case MapOp::BitwiseXor:     return &cheapLoop<Ops::bitwiseXor>;
        case MapOp::Where:          return &cheapLoop<Ops::where>;
        case MapOp::Clip:           return &cheapLoop<Ops::clip>;
        default:                    return nullptr;
    }
}

template <class T, class Ops = IntegerOps<T>>
const MapKernel* integerKernel(MapOp op) {
    switch (op) {
        case MapOp::Negative:       return &cheapLoop<Ops::negative>;
        case MapOp::Abs:            return &cheapLoop<Ops::abs>;
        case MapOp::Sign:           return &cheapLoop<Ops::sign>;
        case MapOp::Square:         return &cheapLoop<Ops::square>;
        case MapOp::Relu:           return &cheapLoop<Ops::relu>;
        case MapOp::Add:            return &cheapLoop<Ops::add>;
        case MapOp::Subtract:       return &cheapLoop<Ops::subtract>;
        case MapOp::Multiply:       return &cheapLoop<Ops::multiply>;
        case MapOp::FloorDivide:    return &costlyLoop<Ops::floorDivide>;
        case MapOp::Remainder:      return &costlyLoop<Ops::remainder>;
        case MapOp::Power:          return &costlyLoop<Ops::power>;
        case MapOp::TruncDivide:    return &costlyLoop<Ops::truncDivide>;
        case MapOp::TruncRemainder: return &costlyLoop<Ops::truncRemainder>;
        case MapOp::LeftShift:      return &cheapLoop<Ops::leftShift>;
        case MapOp::RightShift:     return &cheapLoop<Ops::rightShift>;
        default:                    return boolOrIntegerKernel<T>(op);
    }
}

template <class T, class Ops = LibmOps<T>>
const MapKernel* libmKernel(MapOp op) {
    switch (op) {
        case MapOp::Erf:            return &costlyLoop<Ops::erf>;
        case MapOp::Gelu:           return &costlyLoop<Ops::gelu>;
        case MapOp::Arcsinh:        return &costlyLoop<Ops::arcsinh>;
        case MapOp::Arccosh:        return &costlyLoop<Ops::arccosh>;
        case MapOp::Arctanh:        return &costlyLoop<Ops::arctanh>;
        case MapOp::Cbrt:           return &costlyLoop<Ops::cbrt>;
        case MapOp::Hypot:          return &costlyLoop<Ops::hypot>;
        case MapOp::CopySign:       return &cheapLoop<Ops::copySign>;
        case MapOp::NextAfter:      return &costlyLoop<Ops::nextAfter>;
        case MapOp::Arctan2:        return &costlyLoop<Ops::arctan2>;
        case MapOp::TruncRemainder: return &costlyLoop<Ops::truncRemainder>;
        case MapOp::FloorDivide:    return &costlyLoop<Ops::floorDivide>;
        case MapOp::Remainder:      return &costlyLoop<Ops::remainder>;
        case MapOp::Power:          return &costlyLoop<Ops::power>;
        default:                    return nullptr;
    }
}
// clang-format on

}  // namespace

const MapKernel* findPlainMap(MapOp op, DType compute) {
    if (isComplex(compute) || op == MapOp::MakeComplex) {
        return findComplexMap(op, compute);
    }
    return visitType(compute, [op]<class T>(std::type_identity<T>) -> const MapKernel* {
        if constexpr (std::is_same_v<T, bool>) {
            return boolOrIntegerKernel<T>(op);
        } else if constexpr (std::is_integral_v<T>) {
            return integerKernel<T>(op);
        } else if constexpr (std::is_floating_point_v<T>) {
            return libmKernel<T>(op);
        } else {
            return nullptr;
        }
    });
}

}  // namespace nd::detail::cpu
