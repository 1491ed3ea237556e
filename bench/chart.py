"""Prints the headline ratios of scripts/bench --peers as an SVG bar chart.

usage: chart.py RESULTS > docs/speedups.svg
"""

import math
import sys
from collections.abc import Iterator
from html import escape

from headlines import HEADLINES, speedups_of
from results import Results, load_from_arguments

# An image cannot know the page's theme, so it brings its own background.
PAPER, INK, GRID = "#f6f8fa", "#1f2328", "#d0d7de"
BAR_COLORS = "#0969da", "#e08a1e"  # by thread count; apart in lightness as well as in hue
WIDTH, MARGIN, BARS_LEFT, BARS_RIGHT = 720, 16, 220, 660
TOP, HEADING_HEIGHT, BAR_HEIGHT, GAP = 44, 28, 12, 8

Bars = dict[int, float]  # ratios by thread count
Sections = dict[str, dict[str, Bars]]  # by heading and label


def sections_of(results: Results) -> Sections:
    """The headlines that were measured."""
    sections = {
        heading: {
            label: bars for name, label in cases.items() if (bars := speedups_of(results, name))
        }
        for heading, cases in HEADLINES.items()
    }
    return {heading: rows for heading, rows in sections.items() if rows}


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(content)}</text>'


def box(x: float, y: float, width: float, height: float, color: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{color}"/>'


def legend(colors: dict[int, str]) -> Iterator[str]:
    for place, (threads, color) in enumerate(reversed(colors.items()), 1):
        x = WIDTH - 96 * place
        yield box(x, 17, BAR_HEIGHT, BAR_HEIGHT, color)
        yield text(x + 18, 28, "1 thread" if threads == 1 else f"{threads} threads")


def chart(sections: Sections, colors: dict[int, str]) -> Iterator[str]:
    ratios = [r for rows in sections.values() for bars in rows.values() for r in bars.values()]
    limit = math.ceil(max(ratios))
    scale = (BARS_RIGHT - BARS_LEFT) / limit
    ticks = sorted({1, *range(0, limit + 1, math.ceil(limit / 8))})
    grid, marks, y = [], [], TOP
    for heading, rows in sections.items():
        marks.append(text(MARGIN, y + 18, heading, 'font-weight="bold"'))
        top = y = y + HEADING_HEIGHT
        for label, bars in rows.items():
            marks.append(
                text(BARS_LEFT - 8, y + len(bars) * BAR_HEIGHT / 2 + 4, label, 'text-anchor="end"')
            )
            for threads, ratio in bars.items():
                end = BARS_LEFT + ratio * scale
                marks.append(box(BARS_LEFT, y, ratio * scale, BAR_HEIGHT - 1, colors[threads]))
                marks.append(box(end, y, 34, BAR_HEIGHT, PAPER))  # keeps the grid off the figure
                marks.append(text(end + 4, y + 10, f"{ratio:.2f}", 'font-size="11"'))
                y += BAR_HEIGHT
            y += GAP
        grid += [
            box(BARS_LEFT + t * scale, top - 4, 1, y - top, INK if t == 1 else GRID) for t in ticks
        ]
    for tick in ticks:
        marks.append(text(BARS_LEFT + tick * scale, y + 12, f"{tick}x", 'text-anchor="middle"'))

    height, title = y + 12 + MARGIN, "nd's speed over its peer's; above 1x, nd is faster"
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" role="img" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="{INK}">'
    )
    yield f"<title>{title}</title>"
    yield f'<rect width="{WIDTH}" height="{height}" rx="8" fill="{PAPER}"/>'
    yield text(MARGIN, 28, title, 'font-size="15" font-weight="bold"')
    yield from (*legend(colors), *grid, *marks, "</svg>")


def main() -> None:
    results = load_from_arguments(__doc__)
    sections = sections_of(results)
    if not sections:
        sys.exit("The results have no headline row with a peer. Run scripts/bench --peers")
    print(*chart(sections, dict(zip(results.thread_counts, BAR_COLORS, strict=False))), sep="\n")


if __name__ == "__main__":
    main()
