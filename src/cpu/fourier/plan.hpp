#pragma once

#include <cstdint>

#include "backend/host_calls.hpp"

namespace nd::detail::cpu {

/// A butterfly costs the square of its radix. Past this, Bluestein's method is faster.
inline constexpr std::int64_t largestRadix = 31;

/// How one size is transformed, and where the parts of its table lie.
///
/// A real signal of even length is taken as a complex one of half that length, the *core*. If the
/// core has a large prime factor, it becomes a convolution with a chirp (Bluestein 1968), of a
/// length that has none.
struct FourierPlan {
    explicit FourierPlan(const FourierSize& size);

    bool isHalved() const noexcept { return core != length; }
    bool isConvolution() const noexcept { return padded != core; }

    std::int64_t length;
    std::int64_t core;
    std::int64_t padded;  ///< the length of the transforms that are really done
    std::int64_t rows;    ///< a factor of that, near its root

    // Each part has real parts, and then as many imaginary ones. With w(n) = exp(-2 pi i / n):
    static constexpr std::int64_t rootsAt = 0;  ///< w(padded)^k
    std::int64_t twiddlesAt;                    ///< w(padded)^(row * column), for (rows, the rest)
    std::int64_t halvingAt;                     ///< w(length)^k, for k up to `core`
    std::int64_t chirpAt;                       ///< w(2 * core)^(k * k)
    std::int64_t filterAt;  ///< the spectrum of the chirp's conjugate, over `padded`
    std::int64_t tableLength;
};

/// Transforms the filter's place in a table whose roots and twiddles are there.
void transformFilter(const FourierPlan& plan, float* table, Scratch& scratch);
void transformFilter(const FourierPlan& plan, double* table, Scratch& scratch);

}  // namespace nd::detail::cpu
