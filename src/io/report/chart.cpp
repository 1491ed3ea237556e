#include "io/report/chart.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <span>

#include "core/byte_text.hpp"
#include "io/report/html_text.hpp"
#include "io/report/panel.hpp"
#include "workspace/planner/planner.hpp"

namespace nd::detail {
namespace {

constexpr double headingHeight = 28;
constexpr double panelGap = 16;
constexpr double tallPanel = 340;
constexpr double shortPanel = 84;

/// A browser slows down past this many elements. The smaller rectangles of a panel that has more
/// are too small to point at, and are merged into one path for each colour.
constexpr std::size_t mostTooltips = 10'000;

/// The curve keeps the highest value of each of this many columns, and so the true peak.
constexpr std::size_t mostCurveColumns = 2000;

/// A request at the height where it is drawn.
struct Box {
    const TracedRequest* request;
    std::size_t offset;

    std::size_t end() const noexcept { return offset + request->bytes; }
    double area() const noexcept {
        return static_cast<double>(request->bytes) *
               static_cast<double>(request->death - request->birth);
    }
};

std::vector<Box> boxesInBlock(const CycleTrace& trace) {
    std::vector<Box> boxes;
    for (const TracedRequest& request : trace.requests) {
        if (request.offset) {
            boxes.push_back({&request, *request.offset});
        }
    }
    return boxes;
}

/// Spills have no offsets, so the planner stacks them.
std::vector<Box> boxesOfSpills(const CycleTrace& trace) {
    std::vector<Box> boxes;
    std::vector<Lifetime> lifetimes;
    for (const TracedRequest& request : trace.requests) {
        if (!request.offset) {
            boxes.push_back({&request, 0});
            lifetimes.push_back({request.bytes, static_cast<std::uint32_t>(request.birth),
                                 static_cast<std::uint32_t>(request.death)});
        }
    }
    const Packing packing = pack(lifetimes);
    for (std::size_t i = 0; i < boxes.size(); ++i) {
        boxes[i].offset = packing.offsets[i];
    }
    return boxes;
}

std::size_t highestEnd(std::span<const Box> boxes) noexcept {
    return boxes.empty() ? 0 : std::ranges::max(boxes, {}, &Box::end).end();
}

struct Rectangle {
    double x;
    double y;
    double width;
    double height;

    Rectangle(const Panel& panel, const Box& box) noexcept
        : x(panel.x(box.request->birth)),
          y(panel.y(box.end())),
          width(panel.x(box.request->death) - x),
          height(panel.y(box.offset) - y) {}
};

std::string drawWithTooltip(const Rectangle& place, const TracedRequest& request,
                            std::size_t colour) {
    constexpr double thinnest = 0.5;  // so that a small array does not vanish beside large ones
    const double height = std::max(place.height, thinnest);
    const bool hasRoomForEdge = place.width > 4 && height > 4;
    const std::string where =
        request.offset ? "at offset " + withCommas(*request.offset) : "spilled to the heap";
    return fmt::format(
        R"(<rect class="array c{}{}" x="{:.2f}" y="{:.2f}" width="{:.3f}" height="{:.2f}">)"
        "<title>{}, {}\n{} bytes {}\nlive from {} to {}</title></rect>\n",
        colour, hasRoomForEdge ? " edged" : "", place.x, place.y + place.height - height,
        place.width, height, escapeHtml(request.op), byteText(request.bytes),
        withCommas(request.bytes), where, withCommas(request.birth), withCommas(request.death));
}

/// The op and the size, as far as they fit.
std::string drawLabel(const Rectangle& place, const TracedRequest& request) {
    const auto fits = [&](const std::string& text) {
        constexpr double characterWidth = 6.4;  // a generous mean for the font of the labels
        return place.height >= 16 &&
               place.width >= characterWidth * static_cast<double>(text.size()) + 10;
    };
    if (!fits(request.op)) {
        return {};
    }
    const std::string size = byteText(request.bytes);
    const std::string sizeSpan =
        fits(request.op + ' ' + size) ? fmt::format(R"(<tspan dx="5">{}</tspan>)", size) : "";
    return fmt::format(R"(<text class="label" x="{:.1f}" y="{:.1f}">{}{}</text>)", place.x + 6,
                       place.y + place.height / 2 + 4, escapeHtml(request.op), sizeSpan);
}

std::string drawBoxes(const Panel& panel, std::vector<Box> boxes, const CycleSummary& summary) {
    std::ranges::sort(boxes, std::greater{}, &Box::area);
    std::string svg;
    std::array<std::string, CycleSummary::colouredOps + 1> merged;
    for (std::size_t i = 0; i < boxes.size(); ++i) {
        const TracedRequest& request = *boxes[i].request;
        const Rectangle place{panel, boxes[i]};
        const std::size_t colour = summary.colourOf(request.op);
        if (i < mostTooltips) {
            svg += drawWithTooltip(place, request, colour) + drawLabel(place, request);
        } else {
            merged[colour] += fmt::format("M{0:.3f} {1:.2f}h{2:.3f}v{3:.2f}h-{2:.3f}z", place.x,
                                          place.y, place.width, place.height);
        }
    }
    for (std::size_t colour = 0; colour < merged.size(); ++colour) {
        if (!merged[colour].empty()) {
            svg += fmt::format(R"(<path class="array c{}" d="{}"/>)", colour, merged[colour]);
        }
    }
    return svg;
}

/// The live bytes from each time to the next.
std::vector<std::size_t> liveBytes(const CycleTrace& trace) {
    std::vector<std::size_t> live(trace.duration + 1);
    for (const TracedRequest& request : trace.requests) {
        live[request.birth] += request.bytes;
        live[request.death] -= request.bytes;  // wraps round, and the running sum wraps back
    }
    std::partial_sum(live.begin(), live.end(), live.begin());
    live.pop_back();
    return live;
}

std::string drawCurve(const Panel& panel, std::span<const std::size_t> live) {
    const std::size_t columns = std::min(live.size(), mostCurveColumns);
    std::string path = fmt::format("M{} {:.1f}", Panel::left, panel.bottom());
    for (std::size_t column = 0; column < columns; ++column) {
        const std::size_t begin = column * live.size() / columns;
        const std::size_t end = (column + 1) * live.size() / columns;
        const std::size_t highest = std::ranges::max(live.subspan(begin, end - begin));
        path += fmt::format("V{:.1f}H{:.1f}", panel.y(highest), panel.x(end));
    }
    return fmt::format(R"(<path class="live" d="{}V{:.1f}"/>)", path, panel.bottom());
}

std::string drawCapacity(const Panel& panel, std::size_t capacity) {
    return fmt::format(R"(<path class="capacity" d="M{} {:.1f}H{}"/>)", Panel::left,
                       panel.y(capacity), Panel::right);
}

/// A dot on the curve where it is highest, and a line from there up through the other panels.
std::string drawPeak(const Panel& panel, std::span<const std::size_t> live) {
    const auto peak = std::ranges::max_element(live);
    if (peak == live.end()) {
        return {};
    }
    const auto time = static_cast<std::size_t>(peak - live.begin());
    return fmt::format(R"(<path class="peak" d="M{0:.1f} {1:.1f}V{2}"/>)"
                       R"(<circle cx="{0:.1f}" cy="{1:.1f}" r="3.5"/>)",
                       (panel.x(time) + panel.x(time + 1)) / 2, panel.y(*peak), headingHeight);
}

/// What the marks mean, above the panel's right corner.
std::string drawKey(const Panel& panel) {
    return fmt::format(R"svg(<g transform="translate({} {:.1f})">)svg"
                       R"(<circle cx="-138" cy="-4" r="3.5"/><text x="-129">peak</text>)"
                       R"(<path class="capacity" d="M-78 -4h22"/><text x="-50">capacity</text></g>)"
                       "\n",
                       Panel::right, panel.top - 12);
}

/// The top of a scale that shows `bytes`, with room for a line to be drawn there.
std::size_t scaleFor(std::size_t bytes) noexcept {
    constexpr std::size_t smallest = 64;
    return std::max(bytes + bytes / 24, smallest);
}

Panel panelBelow(const Panel& above, double height, std::size_t bytes) noexcept {
    return {above.bottom() + panelGap + headingHeight, height, above.duration, scaleFor(bytes)};
}

}  // namespace

std::string drawChart(const CycleTrace& trace, const CycleSummary& summary) {
    const std::vector<Box> placed = boxesInBlock(trace);
    Panel panel{headingHeight, placed.empty() ? shortPanel / 2 : tallPanel,
                std::max<std::size_t>(trace.duration, 1),
                scaleFor(std::max(trace.capacity, highestEnd(placed)))};
    std::string svg = drawFrame(
        panel, "Block", placed.empty() ? "no array was placed in it" : "each array, at its offset");
    svg += drawKey(panel) + drawBoxes(panel, placed, summary) + drawCapacity(panel, trace.capacity);

    if (const std::vector<Box> spilled = boxesOfSpills(trace); !spilled.empty()) {
        // On the block's scale, as far as that gives a band of a readable height.
        const std::size_t bytes = highestEnd(spilled);
        const double share =
            static_cast<double>(scaleFor(bytes)) / static_cast<double>(panel.bytes);
        panel = panelBelow(panel, std::clamp(share * tallPanel, shortPanel, tallPanel), bytes);
        svg += drawFrame(panel, "Spills", "arrays that came from the heap");
        svg += drawBoxes(panel, spilled, summary);
    }

    const std::vector<std::size_t> live = liveBytes(trace);
    panel = panelBelow(panel, shortPanel, std::max(trace.capacity, trace.peakLiveBytes));
    svg += drawFrame(panel, "Live bytes", "all the arrays in use, added up");
    svg += drawCurve(panel, live) + drawCapacity(panel, trace.capacity) + drawPeak(panel, live);

    return fmt::format(
        R"(<svg viewBox="0 0 {} {:.0f}" role="img" aria-label="Arrays by time and offset">)"
        "\n{}{}</svg>\n",
        chartWidth, panel.bottom() + timeAxisHeight, svg, drawTimeAxis(panel));
}

}  // namespace nd::detail
