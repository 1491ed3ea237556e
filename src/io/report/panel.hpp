#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace nd::detail {

/// In SVG units, as are all lengths in the chart. It is the width of the page's column in pixels.
inline constexpr double chartWidth = 1120;

/// A part of the chart with a scale of its own: time runs across, and bytes run up.
struct Panel {
    static constexpr double left = 64;  // room for the labels of the ticks
    static constexpr double right = chartWidth - 4;

    double top = 0;
    double height = 0;
    std::size_t duration = 1;  ///< the time at the right edge, above 0
    std::size_t bytes = 1;     ///< the bytes at the top edge, above 0

    double bottom() const noexcept { return top + height; }

    double x(std::size_t time) const noexcept {
        return left + (right - left) * static_cast<double>(time) / static_cast<double>(duration);
    }
    double y(std::size_t offset) const noexcept {
        return bottom() - height * static_cast<double>(offset) / static_cast<double>(bytes);
    }
};

/// The heading above the panel, its background, and the axis of bytes with its grid.
std::string drawFrame(const Panel& panel, std::string_view heading, std::string_view note);

/// The axis of time, below the panel. It takes `timeAxisHeight`.
std::string drawTimeAxis(const Panel& panel);
inline constexpr double timeAxisHeight = 44;

}  // namespace nd::detail
