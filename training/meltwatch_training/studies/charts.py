"""A report's charts, as lists of SVG marks. The template escapes their text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from meltwatch_training.figures import Estimate
from meltwatch_training.studies.ranking import Friedman

WIDTH = 500
_COLOURS = (
    *("#8a94a3", "#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#2f7ed8"),
    *("#d55e00", "#8e6fd8", "#a8a400", "#00a8b0", "#b5651d", "#e5486f"),
)
_SOFT = "var(--soft)"
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 372, 10, 210


class Mark(NamedTuple):
    tag: str
    attributes: Mapping[str, object]
    text: str = ""


@dataclass
class Chart:
    title: str
    height: float = 252
    width: float = WIDTH
    marks: list[Mark] = field(default_factory=list)

    def line(self, *points: tuple[float, float], colour: str = _SOFT, width: float = 1) -> None:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        style = f"fill: none; stroke: {colour}; stroke-width: {width}; stroke-linecap: round"
        self.marks.append(Mark("polyline", {"points": path, "style": style}))

    def dot(self, x: float, y: float, colour: str) -> None:
        place = {"cx": f"{x:.1f}", "cy": f"{y:.1f}", "r": 4}
        self.marks.append(Mark("circle", place | {"style": f"fill: {colour}"}))

    def text(self, x: float, y: float, text: str, anchor: str = "middle") -> None:
        place = {"x": f"{x:.1f}", "y": f"{y + 4:.1f}", "text-anchor": anchor}
        self.marks.append(Mark("text", place, text))


class _Axis:
    """Maps values onto the stretch from `start` to `end`, between round numbers."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        least = max(float(np.ptp(values)), 0.01) / 6
        power = 10 ** np.floor(np.log10(least))
        step = next(power * each for each in (1, 2, 5, 10) if power * each >= least)
        first, last = np.floor(min(values) / step + 1e-9), np.ceil(max(values) / step - 1e-9)
        self._ticks = step * np.arange(min(first, last - 1), last + 1)
        self._ends = start, end

    def __call__(self, value: float) -> float:
        return float(np.interp(value, self._ticks[[0, -1]], self._ends))

    def ticks(self) -> Iterator[tuple[float, str]]:
        return ((self(tick), f"{round(tick, 9) + 0:g}") for tick in self._ticks)


def lines(
    title: str, across: str, levels: Sequence[str], series: Mapping[str, Sequence[float]]
) -> Chart:
    chart, up = _frame(title, across, series, [v for values in series.values() for v in values])
    places = np.linspace(_LEFT + 16, _RIGHT - 16, len(levels)).tolist()
    for x, level in zip(places, levels, strict=True):
        chart.text(x, _BOTTOM + 14, level)
    for number, values in enumerate(series.values()):
        points = list(zip(places, map(up, values), strict=True))
        chart.line(*points, colour=_colour(number), width=2)
        for x, y in points:
            chart.dot(x, y, _colour(number))
    return chart


def scatter(title: str, across: str, series: Mapping[str, Sequence[tuple[float, float]]]) -> Chart:
    xs, ys = zip(*(point for points in series.values() for point in points), strict=True)
    chart, up = _frame(title, across, series, ys)
    along = _Axis(xs, _LEFT, _RIGHT)
    for x, text in along.ticks():
        chart.text(x, _BOTTOM + 14, text)
    for number, points in enumerate(series.values()):
        for x, y in points:
            chart.dot(along(x), up(y), _colour(number))
    return chart


def intervals(title: str, estimates: Mapping[str, Estimate]) -> Chart:
    """A dot and its interval for each name, the highest first, with a line at zero."""
    bottom = _TOP + 20 * len(estimates)
    chart = Chart(title, bottom + 26)
    ends = [end for each in estimates.values() for end in (each.low, each.value, each.high)]
    along = _Axis(ends, 120, WIDTH - 20)
    for x, text in along.ticks():
        chart.line((x, _TOP), (x, bottom), colour=_SOFT if text == "0" else "var(--rule)")
        chart.text(x, bottom + 12, text)
    for row, (name, each) in enumerate(sorted(estimates.items(), key=lambda item: -item[1].value)):
        y = _TOP + 20 * row + 10
        chart.text(110, y, name, "end")
        chart.line((along(each.low), y), (along(each.high), y), colour="var(--accent)", width=2)
        chart.dot(along(each.value), y, "var(--accent)")
    return chart


def critical_difference(title: str, names: Sequence[str], test: Friedman) -> Chart:
    """Demšar's diagram: methods hang from their mean rank, and bars join those not told apart."""
    count, left, right, axis = len(names), 120, WIDTH - 120, 48
    unit, half, cliques = (right - left) / (count - 1), (count + 1) // 2, test.cliques()
    first_row = axis + 20 + 8 * len(cliques)
    chart = Chart(title, first_row + 18 * half)

    def at(rank: float) -> float:
        return left + (rank - 1) * unit

    chart.line((left, 12), (left + unit * test.critical_difference, 12), width=2)
    chart.text(left - 6, 12, f"CD {test.critical_difference:.2f}", "end")
    chart.line((left, axis), (right, axis))
    for rank in range(1, count + 1):
        chart.line((at(rank), axis - 5), (at(rank), axis))
        chart.text(at(rank), axis - 14, str(rank))
    for place, method in enumerate(np.argsort(test.ranks, kind="stable")):
        x, better = at(test.ranks[method]), place < half
        y = first_row + 18 * (place if better else count - 1 - place)
        end, label = (
            left - 8 if better else right + 8,
            f"{names[method]} ({test.ranks[method]:.1f})",
        )
        chart.line((x, axis), (x, y), (end, y))
        chart.text(end + (-4 if better else 4), y, label, "end" if better else "start")
    for number, (low, high) in enumerate(cliques):
        y = axis + 10 + 8 * number
        chart.line((at(low) - 3, y), (at(high) + 3, y), colour="var(--accent)", width=4)
    return chart


def _frame(
    title: str, across: str, series: Mapping[str, object], values: Sequence[float]
) -> tuple[Chart, _Axis]:
    """The grid, the legend and the upright axis."""
    chart, up = Chart(title), _Axis(values, _BOTTOM, _TOP)
    for y, text in up.ticks():
        chart.line((_LEFT, y), (_RIGHT, y), colour="var(--rule)")
        chart.text(_LEFT - 6, y, text, "end")
    chart.text((_LEFT + _RIGHT) / 2, _BOTTOM + 32, across)
    for number, name in enumerate(series):
        chart.dot(_RIGHT + 16, _TOP + 16 * number, _colour(number))
        chart.text(_RIGHT + 26, _TOP + 16 * number, name, "start")
    chart.height = max(chart.height, _TOP + 16 * len(series))
    return chart, up


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]
