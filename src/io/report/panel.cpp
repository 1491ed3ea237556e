#include "io/report/panel.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "io/report/html_text.hpp"

namespace nd::detail {
namespace {

constexpr double leastTickGap = 20;
constexpr std::size_t mostByteTicks = 8;
constexpr std::size_t mostTimeTicks = 12;

/// A multiple of a power of two, exactly and in the unit that suits the whole axis: "1.25 MiB".
std::string tickText(std::size_t bytes, std::size_t axisBytes) {
    constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB"};
    std::size_t unit = 0;
    auto value = static_cast<double>(bytes);
    for (; axisBytes >= 1024 && unit + 1 < units.size(); ++unit) {
        axisBytes /= 1024;
        value /= 1024;
    }
    return bytes == 0 ? "0" : fmt::format("{:g} {}", value, units[unit]);
}

/// 1, 2 or 5 times a power of ten.
std::size_t timeStep(std::size_t duration) noexcept {
    for (std::size_t power = 1;; power *= 10) {
        for (const std::size_t step : {power, 2 * power, 5 * power}) {
            if (duration / step <= mostTimeTicks) {
                return step;
            }
        }
    }
}

}  // namespace

std::string drawFrame(const Panel& panel, std::string_view heading, std::string_view note) {
    std::string svg = fmt::format(
        R"(<text x="{0}" y="{1:.1f}"><tspan class="heading">{2}</tspan><tspan dx="8">{3}</tspan></text>)"
        R"(<rect class="ground" x="{0}" y="{4:.1f}" width="{5}" height="{6:.1f}"/>)",
        Panel::left, panel.top - 12, heading, note, panel.top, Panel::right - Panel::left,
        panel.height);
    const auto mostTicks = std::clamp<std::size_t>(
        static_cast<std::size_t>(panel.height / leastTickGap), 1, mostByteTicks);
    const std::size_t step = std::bit_ceil(panel.bytes / mostTicks);
    for (std::size_t bytes = 0; bytes <= panel.bytes; bytes += step) {
        const double y = panel.y(bytes);
        svg += fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/>)"
                           R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)",
                           Panel::left - 4, y, Panel::right, Panel::left - 8, y + 4,
                           tickText(bytes, panel.bytes));
    }
    return svg + '\n';
}

std::string drawTimeAxis(const Panel& panel) {
    std::string svg;
    const std::size_t step = timeStep(panel.duration);
    for (std::size_t time = 0; time <= panel.duration; time += step) {
        const double x = panel.x(time);
        svg += fmt::format(R"(<path class="grid" d="M{0:.1f} {1:.1f}v5"/>)"
                           R"(<text x="{0:.1f}" y="{2:.1f}" text-anchor="{3}">{4}</text>)",
                           x, panel.bottom(), panel.bottom() + 19,
                           x > Panel::right - 24 ? "end" : "middle", withCommas(time));
    }
    return svg + fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="middle">{}</text>)"
                             "\n",
                             (Panel::left + Panel::right) / 2, panel.bottom() + timeAxisHeight - 5,
                             "time, counted in allocations and releases");
}

}  // namespace nd::detail
