#pragma once

#include <cstdint>
#include <optional>

#include "backend/backend.hpp"

namespace nd::detail {

/// The integers from `low` up to, but without, `high`.
struct IndexRange {
    std::int64_t low = 0;
    std::int64_t high = 0;

    constexpr bool contains(std::int64_t value) const { return value >= low && value < high; }
};

/// One of these integers on a GPU that is outside the range, if there is any. It waits for the
/// device, unless a compiled function has got them from the host.
std::optional<std::int64_t> findOutsideOnGpu(const char* op, Device device, Compact integers,
                                             std::int64_t count, IndexRange range);

}  // namespace nd::detail
