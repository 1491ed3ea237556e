#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "workspace/planner/problem.hpp"

namespace nd::detail::planner {

/// The sections in which one address is free, as maximal intervals. Every operation is O(log n).
class Gaps {
public:
    /// Every section starts free.
    explicit Gaps(std::uint32_t sections);

    /// The gap that holds `section`, if that is free.
    std::optional<Interval> around(std::uint32_t section) const;
    /// Takes an interval that is wholly free.
    void occupy(Interval interval);
    /// Frees an occupied interval, and joins it with the gaps that it touches.
    void release(Interval interval);

private:
    void add(Interval gap);
    void remove(Interval gap);
    std::optional<std::uint32_t> lastBeginUpTo(std::uint32_t section) const;

    /// The end of the gap that begins at each section, or 0 if none does.
    std::vector<std::uint32_t> endOf_;
    /// A 64-ary tree of bits. Layer 0 marks the sections at which a gap begins, and each further
    /// layer marks the words of the one before that are not zero. The last has one word.
    std::vector<std::vector<std::uint64_t>> layers_;
};

}  // namespace nd::detail::planner
