"""Draws how many times faster we are than the peers, one row for each job, on a log scale."""

import math
from collections.abc import Iterator
from html import escape

from results import Report, Result

WIDTH, TOP, ROW = 1000, 86, 17
# Where the names end, and where the least and the greatest ratio stand, with room for their labels.
NAMES, LOWEST, HIGHEST = 400, 520, 940
TICKS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]
# The chart has its own background, so it's legible even where the page's theme isn't the system's.
STYLE = """
text { font: 12px system-ui, sans-serif } .title { font-size: 14px; font-weight: 600 }
.stripe { fill: #888; fill-opacity: 0.1 } .rule { fill: #888; fill-opacity: 0.35 }
.paper { fill: #fff } .ink { fill: #1f2328 }
.win { fill: #0969da } .loss { fill: #cf222e } .flink { fill: #9a6700 }
@media (prefers-color-scheme: dark) {
  .paper { fill: #0d1117 } .ink { fill: #e6edf3 }
  .win { fill: #58a6ff } .loss { fill: #ff7b72 } .flink { fill: #e3b341 }
}
"""


def text(x: float, y: float, words: str, anchor: str = "start", kind: str = "ink") -> str:
    place = f'x="{x:.1f}" y="{y + 4}" text-anchor="{anchor}"'
    return f'<text {place} class="{kind}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, kind: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" class="{kind}"/>'


def diamond(x: float, y: float) -> str:
    return f'<path d="M{x:.1f} {y - 5}l5 5l-5 5l-5 -5z" class="flink"/>'


def times(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 10 else 1 if ratio >= 1.1 else 2}f}x"


class Scale:
    def __init__(self, ratios: list[float]) -> None:
        self.low, self.high = min([*ratios, 1]), max([*ratios, 2])

    def x(self, ratio: float) -> float:
        share = math.log(ratio / self.low) / math.log(self.high / self.low)
        return LOWEST + (HIGHEST - LOWEST) * share


def shown(result: Result) -> dict[str, float]:
    """The ratios against Flink and against the fastest other peer."""
    ratios = result.ratios()
    flink = {"Flink": ratios.pop("Flink")} if "Flink" in ratios else {}
    return dict(sorted(ratios.items(), key=lambda peer: peer[1])[:1]) | flink


def row(result: Result, y: int, scale: Scale) -> Iterator[str]:
    yield text(NAMES - 8, y, result.measure, "end")
    ratios, even = shown(result), scale.x(1)
    flink = ratios.pop("Flink", None)
    for who, ratio in ratios.items():
        end, kind = scale.x(ratio), "win" if ratio >= 1 else "loss"
        yield box(min(even, end), y - 5, max(abs(end - even), 1), 10, kind)
        # On the left, where Flink's mark seldom is.
        yield text(min(end, even) - 5, y, f"{who} {times(ratio)}", "end", kind)
    if flink:
        yield diamond(scale.x(flink), y)
        yield text(scale.x(flink) + 9, y, times(flink), kind="flink")


def svg(report: Report) -> str:
    groups = [
        [result for result in results if result.unit == "s" and result.ratios()]
        for results in report.scenarios.values()
    ]
    scale = Scale([ratio for group in groups for it in group for ratio in shown(it).values()])
    rows: list[str] = []
    y = TOP
    for group in filter(None, groups):
        for at, result in enumerate(group):
            if at % 2 == 0:
                rows.append(box(8, y - ROW / 2, WIDTH - 16, ROW, "stripe"))
            rows += row(result, y, scale)
            y += ROW
        y += ROW // 2
    axes = []
    for tick in (tick for tick in TICKS if scale.low <= tick <= scale.high):
        axes.append(box(scale.x(tick) - 0.5, TOP - 10, 1, y - TOP, "ink" if tick == 1 else "rule"))
        axes += [text(scale.x(tick), edge, f"{tick:g}x", "middle") for edge in (TOP - 20, y)]
    title = f"How many times faster we are: {report.setting}"
    legend = [
        *(diamond(22, 40), text(34, 40, "against Flink")),
        *(box(140, 35, 24, 10, "win"), text(170, 40, "against the fastest other peer")),
        *(box(380, 35, 24, 10, "loss"), text(410, 40, "where that peer is faster")),
    ]
    size = f'viewBox="0 0 {WIDTH} {y + 18}" width="{WIDTH}" height="{y + 18}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img">'
    parts = [head, f"<title>{escape(title)}</title>", f"<style>{STYLE}</style>"]
    parts += [box(0, 0, WIDTH, y + 18, "paper"), text(16, 18, title, kind="ink title")]
    return "\n".join([*parts, *legend, *axes, *rows, "</svg>\n"])
