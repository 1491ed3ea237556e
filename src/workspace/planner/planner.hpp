#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace nd::detail {

/// A buffer of `bytes` that is live over the half-open interval [birth, death).
struct Lifetime {
    std::size_t bytes = 0;
    std::uint32_t birth = 0;
    std::uint32_t death = 0;
    /// Set when the buffer already has a place, which the plan must keep.
    std::optional<std::size_t> fixedOffset = std::nullopt;
};

/// Where each buffer goes, in the order of the lifetimes that were given.
struct Packing {
    std::vector<std::size_t> offsets;
    std::size_t capacity = 0;
};

/// The most bytes that are live at one time. No packing is smaller.
std::size_t peakLiveBytes(std::span<const Lifetime> lifetimes);

/// Gives each buffer an offset, so that no two that are live together share a byte.
///
/// The result depends on the argument alone, and the search has a fixed budget of work. Every
/// offset is a sum of sizes and fixed offsets, so it keeps any alignment that they all have.
/// Throws only `std::bad_alloc`, which includes sizes that add up past 64 bits.
Packing pack(std::span<const Lifetime> lifetimes);

}  // namespace nd::detail
