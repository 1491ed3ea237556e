#pragma once

#include <cstdint>
#include <optional>

#include "backend/backend.hpp"
#include "workspace/device/known_integers.hpp"

namespace nd::detail {

/// The integers from `low` up to, but without, `high`.
struct IndexRange {
    std::int64_t low = 0;
    std::int64_t high = 0;

    constexpr bool contains(std::int64_t value) const { return value >= low && value < high; }

    /// False if they are not known.
    constexpr bool contains(const std::optional<Extremes>& extremes) const {
        return extremes && contains(extremes->least) && contains(extremes->greatest);
    }
};

/// Of one or more integers on a GPU. It waits for the device.
Extremes findExtremesOnGpu(const char* op, Device device, Compact integers, std::int64_t count);

/// One of these integers on a GPU that is outside the range, if there is any. It waits for the
/// device, unless they are a compiled function's and known to be inside.
std::optional<std::int64_t> findOutsideOnGpu(const char* op, Device device, Compact integers,
                                             std::int64_t count, IndexRange range);

}  // namespace nd::detail
