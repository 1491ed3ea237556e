#pragma once

#include <cstdint>
#include <functional>

#include "backend/backend.hpp"

namespace nd::detail {

/// The integers from `low` up to, but without, `high`.
struct IndexRange {
    std::int64_t low = 0;
    std::int64_t high = 0;

    constexpr bool contains(std::int64_t value) const { return value >= low && value < high; }
};

/// Calls `complain`, which throws, with a value outside the range, if one of these integers on a
/// GPU is. It waits for the device; in a capture, it instead has each launch checked when that is
/// done.
void checkRangeOnGpu(const char* op, Device device, Compact integers, std::int64_t count,
                     IndexRange range, std::function<void(std::int64_t)> complain);

}  // namespace nd::detail
