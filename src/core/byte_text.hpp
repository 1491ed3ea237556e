#pragma once

#include <array>
#include <cstddef>
#include <string>

#include "core/format.hpp"

namespace nd::detail {

/// A size for people: "640 B", "1.5 KiB", "24.0 MiB".
inline std::string byteText(std::size_t bytes) {
    if (bytes < 1024) {
        return fmt::format("{} B", bytes);
    }
    constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
    double value = static_cast<double>(bytes) / 1024;
    std::size_t unit = 0;
    for (; value >= 1024 && unit + 1 < units.size(); ++unit) {
        value /= 1024;
    }
    return fmt::format("{:.1f} {}", value, units[unit]);
}

}  // namespace nd::detail
