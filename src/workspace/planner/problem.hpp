#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <new>
#include <optional>
#include <span>
#include <vector>

#include "workspace/planner/planner.hpp"

namespace nd::detail::planner {

/// A position in `Problem::buffers`.
using BufferId = std::uint32_t;

/// The half-open range of sections [begin, end).
struct Interval {
    std::uint32_t begin = 0;
    std::uint32_t end = 0;

    std::uint32_t length() const { return end - begin; }
};

/// A lifetime of at least one byte, with its times replaced by sections.
struct Buffer {
    Interval life;
    std::size_t bytes = 0;
    std::optional<std::size_t> fixedOffset;
    /// Its position among the lifetimes that were given.
    std::size_t source = 0;
};

/// The lifetimes, reduced to what decides a packing.
///
/// Time is cut into sections, one for each maximal set of buffers that are live together. Two
/// buffers are live together if and only if they share a section, and there are no more sections
/// than buffers, so arrays can be indexed by time whatever clock the caller used.
struct Problem {
    explicit Problem(std::span<const Lifetime> lifetimes);

    /// In order of birth.
    std::vector<Buffer> buffers;
    std::uint32_t sections = 0;
    /// The most bytes that are live in one section.
    std::size_t peak = 0;
    /// The end of the highest fixed buffer, or 0 if there is none.
    std::size_t fixedTop = 0;
};

/// Adds two byte counts. Throws `std::bad_alloc` if no address space could hold the sum.
inline std::size_t addBytes(std::size_t a, std::size_t b) {
    if (b > std::numeric_limits<std::size_t>::max() - a) {
        throw std::bad_alloc();
    }
    return a + b;
}

}  // namespace nd::detail::planner
