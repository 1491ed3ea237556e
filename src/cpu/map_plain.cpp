// Elementwise ops as plain loops: all of those on integers and bool, and the floating ones that are
// left to libm.

#include <cmath>
#include <numbers>
#include <type_traits>
#include <utility>

#include "core/dtypes.hpp"
#include "cpu/map.hpp"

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
struct IntegerOps {
    // Unsigned, and no narrower than int, so that arithmetic in it wraps.
    using Bits = std::make_unsigned_t<decltype(+T{})>;

    static Bits bits(T x) { return static_cast<std::make_unsigned_t<T>>(x); }
    static bool isNegative(T x) { return std::cmp_less(x, 0); }
    static bool isMinusOne(T x) { return std::cmp_equal(x, -1); }

    static T add(T a, T b) { return static_cast<T>(bits(a) + bits(b)); }
    static T subtract(T a, T b) { return static_cast<T>(bits(a) - bits(b)); }
    static T multiply(T a, T b) { return static_cast<T>(bits(a) * bits(b)); }
    static T negative(T x) { return subtract(0, x); }
    static T abs(T x) { return isNegative(x) ? negative(x) : x; }
    static T sign(T x) { return static_cast<T>(int{x > 0} - int{isNegative(x)}); }
    static T square(T x) { return multiply(x, x); }
    static T relu(T x) { return x > 0 ? x : T{0}; }

    // Dividing the lowest value by -1 traps, as dividing by 0 does.
    static T floorDivide(T a, T b) {
        if (b == 0 || isMinusOne(b)) {
            return multiply(a, b);
        }
        const bool roundedUp = a % b != 0 && isNegative(a) != isNegative(b);
        return static_cast<T>(a / b - int{roundedUp});
    }

    static T remainder(T a, T b) {
        return b == 0 ? T{0} : subtract(a, multiply(floorDivide(a, b), b));
    }

    static T truncDivide(T a, T b) {
        return b == 0 || isMinusOne(b) ? multiply(a, b) : static_cast<T>(a / b);
    }

    static T truncRemainder(T a, T b) {
        return b == 0 || isMinusOne(b) ? T{0} : static_cast<T>(a % b);
    }

    static T power(T base, T exponent) {
        if (isNegative(exponent) && base != 1 && !isMinusOne(base)) {
            return 0;
        }
        // For the bases 1 and -1 only the exponent's last bit counts, whatever its sign.
        T result = 1;
        for (Bits rest = bits(exponent); rest != 0; rest >>= 1, base = square(base)) {
            result = (rest & 1) != 0 ? multiply(result, base) : result;
        }
        return result;
    }
};

template <class T>
struct LibmOps {
    static T erf(T x) { return std::erf(x); }
    static T arctan2(T y, T x) { return std::atan2(y, x); }
    static T truncRemainder(T a, T b) { return std::fmod(a, b); }
    static T power(T base, T exponent) { return std::pow(base, exponent); }

    // The tail magnifies the rounding of erfc's argument x^2 times, so it takes a wider type.
    static T gelu(T x) { return x < T{-1.5} ? static_cast<T>(geluIn<long double>(x)) : geluIn(x); }

    template <class Wide>
    static Wide geluIn(Wide x) {
        return x / 2 * std::erfc(x * (-std::numbers::sqrt2_v<Wide> / 2));
    }

    static T remainder(T a, T b) {
        const T truncated = std::fmod(a, b);
        if (truncated == 0) {
            return std::copysign(T{0}, b);
        }
        return (truncated < 0) != (b < 0) ? truncated + b : truncated;
    }

    // Agrees with `remainder`, which floor(a / b) would not where the quotient rounds up to a whole
    // number.
    static T floorDivide(T a, T b) {
        if (b == 0) {
            return a / b;
        }
        const T truncated = std::fmod(a, b);
        const bool roundedUp = truncated != 0 && (truncated < 0) != (b < 0);
        const T nearlyWhole = (a - truncated) / b - (roundedUp ? T{1} : T{0});
        if (nearlyWhole == 0) {
            return std::copysign(T{0}, a / b);
        }
        const T whole = std::floor(nearlyWhole);
        return nearlyWhole - whole > T{0.5} ? whole + 1 : whole;
    }
};

// Compilers do not vectorize loads of bool, so its bytes are read as integers.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

template <auto op, class Signature = decltype(op)>
struct Loop;

template <auto op, class Result, class First, class... Others>
struct Loop<op, Result (*)(First, Others...)> {
    static void row(std::int64_t count, Stored<Result>* out, const Stored<First>* first,
                    const Stored<Others>*... others) {
        for (std::int64_t i = 0; i < count; ++i) {
            out[i] = op(static_cast<First>(first[i]), static_cast<Others>(others[i])...);
        }
    }

    template <std::size_t... k>
    static void rows(const Block& block, std::index_sequence<k...>) {
        for (std::int64_t i = 0; i < block.size.rows; ++i) {
            row(block.size.columns, block.out.at<Stored<Result>>(i),
                block.in[0].at<Stored<First>>(i), block.in[k + 1].at<Stored<Others>>(i)...);
        }
    }

    static void run(const Block& block) { rows(block, std::index_sequence_for<Others...>{}); }

    static constexpr MapKernel kernel(std::int32_t grain) {
        return {run, grain, dtypeOf<Result>(), dtypeOf<First>(), false};
    }
};

template <auto op>
constexpr MapKernel cheap = Loop<op>::kernel(memoryGrain);

template <auto op>
constexpr MapKernel costly = Loop<op>::kernel(libmGrain);

// clang-format off
template <class T, class Ops = BoolOrIntegerOps<T>>
const MapKernel* boolOrIntegerKernel(MapOp op) {
    switch (op) {
        case MapOp::Maximum:        return &cheap<Ops::maximum>;
        case MapOp::Minimum:        return &cheap<Ops::minimum>;
        case MapOp::Equal:          return &cheap<Ops::equal>;
        case MapOp::NotEqual:       return &cheap<Ops::notEqual>;
        case MapOp::Less:           return &cheap<Ops::less>;
        case MapOp::LessEqual:      return &cheap<Ops::lessEqual>;
        case MapOp::BitwiseNot:     return &cheap<Ops::bitwiseNot>;
        case MapOp::BitwiseAnd:     return &cheap<Ops::bitwiseAnd>;
        case MapOp::BitwiseOr:      return &cheap<Ops::bitwiseOr>;
        case MapOp::BitwiseXor:     return &cheap<Ops::bitwiseXor>;
        case MapOp::Where:          return &cheap<Ops::where>;
        case MapOp::Clip:           return &cheap<Ops::clip>;
        default:                    return nullptr;
    }
}

template <class T, class Ops = IntegerOps<T>>
const MapKernel* integerKernel(MapOp op) {
    switch (op) {
        case MapOp::Negative:       return &cheap<Ops::negative>;
        case MapOp::Abs:            return &cheap<Ops::abs>;
        case MapOp::Sign:           return &cheap<Ops::sign>;
        case MapOp::Square:         return &cheap<Ops::square>;
        case MapOp::Relu:           return &cheap<Ops::relu>;
        case MapOp::Add:            return &cheap<Ops::add>;
        case MapOp::Subtract:       return &cheap<Ops::subtract>;
        case MapOp::Multiply:       return &cheap<Ops::multiply>;
        case MapOp::FloorDivide:    return &costly<Ops::floorDivide>;
        case MapOp::Remainder:      return &costly<Ops::remainder>;
        case MapOp::Power:          return &costly<Ops::power>;
        case MapOp::TruncDivide:    return &costly<Ops::truncDivide>;
        case MapOp::TruncRemainder: return &costly<Ops::truncRemainder>;
        default:                    return boolOrIntegerKernel<T>(op);
    }
}

template <class T, class Ops = LibmOps<T>>
const MapKernel* libmKernel(MapOp op) {
    switch (op) {
        case MapOp::Erf:            return &costly<Ops::erf>;
        case MapOp::Gelu:           return &costly<Ops::gelu>;
        case MapOp::Arctan2:        return &costly<Ops::arctan2>;
        case MapOp::TruncRemainder: return &costly<Ops::truncRemainder>;
        case MapOp::FloorDivide:    return &costly<Ops::floorDivide>;
        case MapOp::Remainder:      return &costly<Ops::remainder>;
        case MapOp::Power:          return &costly<Ops::power>;
        default:                    return nullptr;
    }
}
// clang-format on

}  // namespace

const MapKernel* findPlainMap(MapOp op, DType compute) {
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
