#include "io/report/page.hpp"

#include <array>

#include <fmt/ranges.h>

#include "core/byte_text.hpp"
#include "io/report/chart.hpp"
#include "io/report/html_text.hpp"

namespace nd::detail {
namespace {

/// Light enough for dark labels, on either background. The last is for all the remaining ops.
constexpr std::array<const char*, CycleSummary::colouredOps + 1> palette{
    "#7eb3f1", "#f7b267", "#7fd1ae", "#c3a6f0", "#f595a8",
    "#ecd56b", "#74d0e2", "#b5d678", "#d4ab8e", "#b8bfca",
};

constexpr std::string_view styleSheet = R"css(
:root { color-scheme: light dark; --paper: #fff; --ground: #f6f7f9; --rule: #e0e3e9;
  --ink: #171c26; --faint: #5d6779; --alert: #d12f43 }
@media (prefers-color-scheme: dark) {
  :root { --paper: #11151c; --ground: #191f29; --rule: #2d3543;
    --ink: #eef1f6; --faint: #9aa5b6; --alert: #ff6b7d }
}
body { max-width: 1120px; margin: 32px auto; padding: 0 24px; background: var(--paper);
  color: var(--ink); font: 14px/1.45 Inter, system-ui, sans-serif }
h1 { margin: 0; font-size: 24px; font-weight: 600; letter-spacing: -.01em; overflow-wrap: anywhere }
h1 span { color: var(--faint); font-weight: 400 }
p { margin: 2px 0 0; color: var(--faint) }
small { display: block; color: var(--faint); font-size: 12px; font-weight: 400; letter-spacing: 0 }
.alert { color: var(--alert) }
dl { display: grid; grid-template-columns: repeat(auto-fit, minmax(180px, 1fr)); gap: 12px;
  margin: 20px 0 }
dl div { padding: 12px 16px; border: 1px solid var(--rule); border-radius: 10px }
dt { color: var(--faint); font-size: 13px }
dd { margin: 0; font-size: 26px; font-weight: 600; letter-spacing: -.02em }
svg { display: block; width: 100%; overflow: visible }
text { fill: var(--faint); font-size: 12px }
.heading { fill: var(--ink); font-size: 14px; font-weight: 600 }
.ground { fill: var(--ground) }
.grid { stroke: var(--rule) }
.array { fill: var(--colour) }
.edged { stroke: var(--ground); rx: 2px }
rect.array:hover { stroke: var(--ink); stroke-width: 1.5 }
.label { fill: #171c26; font-size: 11px; font-weight: 500; pointer-events: none }
.label tspan { font-weight: 400; fill-opacity: .7 }
.live { fill: var(--faint); fill-opacity: .2; stroke: var(--faint); stroke-width: 1.25 }
.capacity { stroke: var(--alert); stroke-width: 1.5; stroke-dasharray: 6 4; pointer-events: none }
.peak { stroke: var(--ink); stroke-opacity: .45; stroke-dasharray: 1 3; pointer-events: none }
circle { fill: var(--ink) }
ul { display: grid; grid-template-columns: repeat(auto-fill, minmax(200px, 1fr)); gap: 10px 12px;
  margin: 16px 0 0; padding: 16px 0 0; border-top: 1px solid var(--rule); list-style: none }
li { position: relative; padding-left: 20px; font-weight: 500; overflow-wrap: anywhere }
li::before { content: ""; position: absolute; left: 0; top: 4px; width: 12px; height: 12px;
  border-radius: 3px; background: var(--colour) }
h2 { margin: 28px 0 0; font-size: 16px; font-weight: 600 }
table { width: 100%; margin-top: 8px; border-collapse: collapse }
th, td { padding: 4px 8px; border-bottom: 1px solid var(--rule); text-align: left }
th { color: var(--faint); font-weight: 500 }
tr > :nth-child(n + 4) { text-align: right; white-space: nowrap }
)css";

/// Each colour's class, and a rule that fades the others while its entry in the legend is hovered.
std::string colourRules() {
    std::string css;
    for (std::size_t colour = 0; colour < palette.size(); ++colour) {
        css += fmt::format(
            ".c{0} {{ --colour: {1} }} "
            "body:has(li.c{0}:hover) .array:not(.c{0}) {{ fill-opacity: .15 }}\n",
            colour, palette[colour]);
    }
    return css;
}

std::string figure(std::string_view name, std::string_view value, std::string_view note,
                   bool alerts = false) {
    return fmt::format("<div><dt>{}</dt><dd{}>{}<small>{}</small></dd></div>\n", name,
                       alerts ? R"( class="alert")" : "", value, note);
}

double ratio(std::size_t a, std::size_t b) noexcept {
    return static_cast<double>(a) / static_cast<double>(b);
}

std::string overheadFigure(std::size_t capacity, std::size_t peak) {
    constexpr std::string_view name = "Plan above the peak";
    if (peak == 0) {
        return figure(name, "&ndash;", "nothing was live");
    }
    if (capacity < peak) {
        return figure(name, "&ndash;", "the block is " + byteText(peak - capacity) + " short");
    }
    return figure(name, fmt::format("{:.1f}%", 100 * ratio(capacity - peak, peak)),
                  capacity == peak ? "no block could be smaller"
                                   : byteText(capacity - peak) + " more than the peak");
}

std::string headlineFigures(const CycleTrace& trace, const CycleSummary& summary) {
    const std::size_t peak = trace.peakLiveBytes;
    const Tally& spills = summary.spills();
    std::string html =
        figure("Capacity", byteText(trace.capacity), counted(trace.capacity, "byte"));
    html += figure("Peak live bytes", byteText(peak), counted(peak, "byte"));
    html += overheadFigure(trace.capacity, peak);
    html +=
        figure("Sum of all requests", byteText(summary.all().bytes),
               peak == 0 ? "there were none"
                         : fmt::format("{:.1f} times the peak", ratio(summary.all().bytes, peak)));
    html += spills.count == 0 ? figure("Spills", "None", "no array came from the heap")
                              : figure("Spills", byteText(spills.bytes),
                                       counted(spills.count, "array") + " from the heap", true);
    return html;
}

std::string legend(const CycleSummary& summary) {
    std::string html;
    for (const auto& [name, tally] : summary.ops()) {
        html += fmt::format(R"(<li class="c{}">{}<small>{} in {}</small></li>)"
                            "\n",
                            summary.colourOf(name), escapeHtml(name), byteText(tally.bytes),
                            counted(tally.count, "array"));
    }
    return html;
}

std::string stepRow(const TracedStep& step, std::size_t number, double allSeconds) {
    std::string note = step.ops.size() > 1 ? counted(step.ops.size(), "kernel") + " fused" : "";
    if (step.isRepeated) {
        note += note.empty() ? "computed again" : ", computed again";
    }
    return fmt::format("<tr><td>{}<td>{}<td>{}<td>{:.1f} &micro;s<td>{:.1f}%\n", number,
                       escapeHtml(fmt::to_string(fmt::join(step.ops, " + "))), note,
                       step.seconds * 1e6, allSeconds > 0 ? 100 * step.seconds / allSeconds : 0);
}

/// Empty unless a compiled function ran in the cycle.
std::string stepTable(const std::vector<TracedStep>& steps) {
    if (steps.empty()) {
        return "";
    }
    double seconds = 0;
    std::size_t kernels = 0;
    for (const TracedStep& step : steps) {
        seconds += step.seconds;
        kernels += step.ops.size();
    }
    std::string html = fmt::format(
        "<h2>Compiled steps</h2>\n<p>{} ran as {}, in {:.3f} ms.</p>\n<table>\n"
        "<tr><th>Step<th>Ops<th>Note<th>Time<th>Share\n",
        counted(kernels, "kernel"), counted(steps.size(), "step"), seconds * 1e3);
    for (std::size_t i = 0; i < steps.size(); ++i) {
        html += stepRow(steps[i], i + 1, seconds);
    }
    return html + "</table>\n";
}

}  // namespace

std::string reportPage(const CycleTrace& trace) {
    const CycleSummary summary{trace};
    const char* const warning =
        trace.complete ? "" : R"(<p class="alert">Some are missing: memory ran out.</p>)";
    return fmt::format(
        R"html(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Workspace {workspace}</title>
<style>{style}{colours}</style>
</head>
<body>
<h1><span>Workspace</span> {workspace}</h1>
<p>Cycle {cycle}, which had the highest peak, made {arrays}. Point at one for its op and size.</p>
{warning}<dl>
{figures}</dl>
{chart}<ul>
{legend}</ul>
{steps}</body>
</html>
)html",
        fmt::arg("workspace", escapeHtml(trace.workspace)), fmt::arg("style", styleSheet),
        fmt::arg("colours", colourRules()), fmt::arg("cycle", withCommas(trace.cycle)),
        fmt::arg("arrays", counted(summary.all().count, "array")), fmt::arg("warning", warning),
        fmt::arg("figures", headlineFigures(trace, summary)),
        fmt::arg("chart", drawChart(trace, summary)), fmt::arg("legend", legend(summary)),
        fmt::arg("steps", stepTable(trace.steps)));
}

}  // namespace nd::detail
