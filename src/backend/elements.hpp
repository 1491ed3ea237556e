#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include <nd/dtype.hpp>

// The rules for single elements where C++ has none or other ones, for the kernels of all devices.

#ifdef __CUDACC__
#define ND_PORTABLE __host__ __device__
#else
#define ND_PORTABLE
#endif

namespace nd::detail {

template <class T>
concept HalfFloat = OneOf<T, Float16, BFloat16>;

/// Rounds an inexact value to the neighbour with an odd last bit. Rounding that again, to fewer
/// bits, gives what one rounding would have.
template <class From>
ND_PORTABLE float roundToOdd(From value) {
    const auto nearest = static_cast<float>(value);
    const auto adjusted = [nearest](auto got, auto wanted) {
        const std::uint32_t truncated =
            std::bit_cast<std::uint32_t>(nearest) - (got > wanted ? 1U : 0U);
        return std::bit_cast<float>(truncated | (got != wanted ? 1U : 0U));
    };
    if constexpr (std::numeric_limits<From>::digits <= std::numeric_limits<float>::digits) {
        return nearest;
    } else if constexpr (std::is_integral_v<From>) {
        const auto bits = static_cast<std::uint64_t>(value);
        const float size = std::fabs(nearest);
        // 2^64 is above every integer, and rounding it down is right for the greatest as well.
        return size < 0x1p64f ? adjusted(static_cast<std::uint64_t>(size),
                                         std::cmp_less(value, 0) ? 0 - bits : bits)
                              : 0x1.fffffep63f;
    } else {
        return adjusted(std::fabs(static_cast<double>(nearest)), std::fabs(value));
    }
}

template <class To, class From>
ND_PORTABLE To truncateAndClamp(From value) {
    using Limits = std::numeric_limits<To>;
    // Both bounds are 0 or powers of two, and so are exact in From, which the maximum may not be.
    constexpr auto lowest = static_cast<From>(Limits::min());
    constexpr auto pastHighest = static_cast<From>(std::uint64_t{1} << (Limits::digits - 1)) * 2;
    if (value >= pastHighest) {
        return Limits::max();
    }
    if (value >= lowest) {
        return static_cast<To>(value);
    }
    return value < lowest ? Limits::min() : To{0};
}

/// As `Backend::copy` converts.
template <class To, class From>
ND_PORTABLE To convertElement(From value) {
    if constexpr (ComplexNumber<From> && !ComplexNumber<To>) {
        static_assert(std::is_same_v<To, bool>);
        return value != From{};
    } else if constexpr (ComplexNumber<To> && !ComplexNumber<From>) {
        return convertElement<typename To::value_type>(value);
    } else if constexpr (HalfFloat<From>) {
        return convertElement<To>(static_cast<float>(value));
    } else if constexpr (HalfFloat<To>) {
        return To{roundToOdd(value)};
    } else if constexpr (std::is_same_v<To, bool>) {
        return value != 0;
    } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
        return truncateAndClamp<To>(value);
    } else {
        return static_cast<To>(value);
    }
}

/// `MapOp::ChainProduct`
template <class T>
ND_PORTABLE T chainProductOf(T a, T b) {
    return a == 0 || b == 0 ? T{0} : a * b;
}

template <class T>
struct IntegerOps {
    // Unsigned, and no narrower than int, so that arithmetic in it wraps.
    using Bits = std::make_unsigned_t<decltype(+T{})>;

    static constexpr Bits bits(T x) { return static_cast<std::make_unsigned_t<T>>(x); }
    static constexpr bool isNegative(T x) { return std::cmp_less(x, 0); }
    static constexpr bool isMinusOne(T x) { return std::cmp_equal(x, -1); }

    static constexpr T add(T a, T b) { return static_cast<T>(bits(a) + bits(b)); }
    static constexpr T subtract(T a, T b) { return static_cast<T>(bits(a) - bits(b)); }
    static constexpr T multiply(T a, T b) { return static_cast<T>(bits(a) * bits(b)); }
    static constexpr T negative(T x) { return subtract(0, x); }
    static constexpr T abs(T x) { return isNegative(x) ? negative(x) : x; }
    static constexpr T sign(T x) { return static_cast<T>(int{x > 0} - int{isNegative(x)}); }
    static constexpr T square(T x) { return multiply(x, x); }
    static constexpr T relu(T x) { return x > 0 ? x : T{0}; }

    // A count that is negative, or not below the width, shifts all bits out.
    static constexpr bool canShift(T places) { return bits(places) < 8 * sizeof(T); }
    static constexpr T leftShift(T x, T places) {
        return canShift(places) ? static_cast<T>(bits(x) << places) : T{0};
    }
    static constexpr T rightShift(T x, T places) {
        return static_cast<T>(canShift(places) ? x >> places : (isNegative(x) ? ~T{0} : 0));
    }

    // Dividing the lowest value by -1 traps, as dividing by 0 does.
    static constexpr T floorDivide(T a, T b) {
        if (b == 0 || isMinusOne(b)) {
            return multiply(a, b);
        }
        const bool roundedUp = a % b != 0 && isNegative(a) != isNegative(b);
        return static_cast<T>(a / b - T{roundedUp});
    }

    static constexpr T remainder(T a, T b) {
        return b == 0 ? T{0} : subtract(a, multiply(floorDivide(a, b), b));
    }

    static constexpr T truncDivide(T a, T b) {
        return b == 0 || isMinusOne(b) ? multiply(a, b) : static_cast<T>(a / b);
    }

    static constexpr T truncRemainder(T a, T b) {
        return b == 0 || isMinusOne(b) ? T{0} : static_cast<T>(a % b);
    }

    static constexpr T power(T base, T exponent) {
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
struct FloatDivisions {
    ND_PORTABLE static T remainder(T a, T b) {
        const T truncated = std::fmod(a, b);
        if (truncated == 0) {
            return std::copysign(T{0}, b);
        }
        return (truncated < 0) != (b < 0) ? truncated + b : truncated;
    }

    // Agrees with `remainder`, which floor(a / b) would not where the quotient rounds up to a whole
    // number.
    ND_PORTABLE static T floorDivide(T a, T b) {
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

}  // namespace nd::detail
