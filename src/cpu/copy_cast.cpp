// Conversions between any two dtypes, in plain loops.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/dtypes.hpp"
#include "cpu/copy.hpp"

namespace nd::detail::cpu {
namespace {

template <class T>
concept HalfFloat = OneOf<T, Float16, BFloat16>;

// Rounds an inexact value to the neighbour with an odd last bit. Rounding that again, to fewer
// bits, gives what one rounding would have.
template <class From>
float roundToOdd(From value) {
    const auto nearest = static_cast<float>(value);
    if constexpr (std::numeric_limits<From>::digits <= std::numeric_limits<float>::digits) {
        return nearest;
    } else {
        using Exact = std::conditional_t<std::is_same_v<From, std::int64_t>, long double, double>;
        const Exact wanted = std::abs(static_cast<Exact>(value));
        const Exact got = std::abs(static_cast<Exact>(nearest));
        const std::uint32_t truncated =
            std::bit_cast<std::uint32_t>(nearest) - (got > wanted ? 1U : 0U);
        return std::bit_cast<float>(truncated | (got != wanted ? 1U : 0U));
    }
}

template <class To, class From>
To truncateAndClamp(From value) {
    using Limits = std::numeric_limits<To>;
    // Both bounds are 0 or powers of two, and so are exact in From, which the maximum may not be.
    constexpr auto lowest = static_cast<From>(Limits::min());
    constexpr auto pastHighest = static_cast<From>(std::uint64_t{1} << Limits::digits);
    if (value >= pastHighest) {
        return Limits::max();
    }
    if (value >= lowest) {
        return static_cast<To>(value);
    }
    return value < lowest ? Limits::min() : To{0};
}

template <class To, class From>
To convert(From value) {
    if constexpr (HalfFloat<From>) {
        return convert<To>(static_cast<float>(value));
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

template <class From, class To>
void cast(BlockSize size, const Plane& in, const Plane& out) {
    const std::int64_t inStep = in.columnStride / std::int64_t{sizeof(From)};
    const std::int64_t outStep = out.columnStride / std::int64_t{sizeof(To)};
    for (std::int64_t row = 0; row < size.rows; ++row) {
        const From* __restrict from = in.at<From>(row);
        To* __restrict to = out.at<To>(row);
        if (inStep == 0 && outStep == 1) {
            std::fill_n(to, size.columns, convert<To>(*from));
        } else if (inStep == 1 && outStep == 1) {
            std::transform(from, from + size.columns, to, [](From x) { return convert<To>(x); });
        } else {
            for (std::int64_t i = 0; i < size.columns; ++i) {
                to[i * outStep] = convert<To>(from[i * inStep]);
            }
        }
    }
}

}  // namespace

CopyKernel findCast(DType from, DType to) {
    return visitType(from, [to]<class From>(std::type_identity<From>) {
        return visitType(to, []<class To>(std::type_identity<To>) -> CopyKernel {
            if constexpr (std::is_same_v<From, To>) {
                return nullptr;
            } else {
                return cast<From, To>;
            }
        });
    });
}

}  // namespace nd::detail::cpu
