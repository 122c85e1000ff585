"""The geometry of the defect map and the width chart; the templates turn it into SVG."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from meltwatch_stream.messages import Alarm
from meltwatch_stream.store.job_totals import Layer
from meltwatch_stream.store.queries.coverage import Outage
from meltwatch_stream.store.queries.places import Map, Spot

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 900, 58, 16, 14, 42
_PLOT_WIDTH = WIDTH - LEFT - RIGHT
_MOST_NUMBERED = 60
_TITLES = {
    "x_mm": "x (mm)",
    "y_mm": "y (mm)",
    "level": "Layer",
    "into_s": "Time into the layer (s)",
}


class Tick(NamedTuple):
    at: float
    text: str


@dataclass(frozen=True)
class Plot:
    width: float
    height: float
    across: list[Tick]
    up: list[Tick]
    titles: tuple[str, str]
    left, top, full_width = LEFT, TOP, WIDTH

    @property
    def full_height(self) -> float:
        return TOP + self.height + BOTTOM


class Marker(NamedTuple):
    x: float
    y: float
    number: int | None


class MapChart(NamedTuple):
    map: Map
    plot: Plot
    paths: dict[str, str]
    markers: list[Marker]


class WidthChart(NamedTuple):
    plot: Plot
    points: list[tuple[float, float]]
    band: list[tuple[float, float]]


def map_chart(
    spots: Map, alarms: Sequence[tuple[int, Alarm]], outages: Sequence[Outage]
) -> MapChart:
    """`alarms` come with the numbers to mark them by."""
    across, up = spots.across, spots.up
    wide, high = min(_PLOT_WIDTH / across.bins, 120), min(320 / up.bins, 24)
    if spots.view == "top":  # the part keeps its shape
        per_mm = min(wide / across.step, min(380 / up.bins, 40) / up.step)
        wide, high = per_mm * across.step, per_mm * up.step
    height, gap = high * up.bins, 1 if min(wide, high) > 6 else 0
    paths: dict[str, list[str]] = defaultdict(list)
    for spot in spots.spots:
        x, y, w, h = spot.column * wide, height - (spot.row + 1) * high, wide - gap, high - gap
        for level in _levels(spot):
            paths[level].append(f"M{x:.1f} {y:.1f}h{w:.1f}v{h:.1f}h-{w:.1f}z")
    for row, share in _gap_rows(spots, outages).items():
        y, w, h = height - (row + 1) * high, wide * across.bins, (high - gap) * share
        paths["gap"].append(f"M0 {y:.1f}h{w:.1f}v{h:.1f}h-{w:.1f}z")
    marked = {at: number for number, alarm in reversed(alarms) if (at := spots.spot_of(alarm))}
    markers = [
        Marker((column + 0.5) * wide, height - (row + 0.5) * high, number)
        for (column, row), number in marked.items()
    ]
    if len(markers) > _MOST_NUMBERED:
        markers = [each._replace(number=None) for each in markers]

    layered = up.name == "level"
    middle = 0.5 if layered else 0  # a layer's number stands beside its row, not below it
    values = _round_values(up.low, up.low + up.step * up.bins - layered, height / 26, whole=True)
    plot = Plot(
        wide * across.bins,
        height,
        [
            Tick((value - across.low) / across.step * wide, f"{value:g}")
            for value in _round_values(
                across.low, across.low + across.step * across.bins, wide * across.bins / 60, True
            )
        ],
        [
            Tick(
                height - (value + middle - up.low) / up.step * high,
                "none" if layered and value == spots.no_layer else f"{value:g}",
            )
            for value in values
        ],
        (_TITLES[across.name], _TITLES[up.name]),
    )
    ordered = sorted(paths, key=lambda level: level in ("unjudged", "gap"))
    return MapChart(spots, plot, {level: "".join(paths[level]) for level in ordered}, markers)


def width_chart(layers: Sequence[Layer]) -> WidthChart | None:
    """Mean width and its standard deviation by layer, in the unit that was last in use."""
    measured = [each for each in layers if each.layer is not None and each.width_mean is not None]
    if not measured:
        return None
    unit, height = max(measured, key=lambda each: each.last_us).unit, 170
    rows = [
        (each.layer or 0, each.width_mean or 0, each.width_sd or 0)
        for each in measured
        if each.unit == unit
    ]
    first, last = min(rows)[0] - 0.5, max(rows)[0] + 0.5
    low, high = min(mean - sd for _, mean, sd in rows), max(mean + sd for _, mean, sd in rows)
    margin = max(0.15 * (high - low), 0.02 * high, 1e-3)
    low, high = low - margin, high + margin

    def at(layer: float, width: float) -> tuple[float, float]:
        x, y = (layer - first) / (last - first), (high - width) / (high - low)
        return round(x * _PLOT_WIDTH, 1), round(y * height, 1)

    edges = [(first, *rows[0][1:]), *rows, (last, *rows[-1][1:])]
    plot = Plot(
        _PLOT_WIDTH,
        height,
        [Tick(at(v, low)[0], f"{v:g}") for v in _round_values(first, last, 14, whole=True)],
        [Tick(at(first, v)[1], f"{v:g}") for v in _round_values(low, high, 5)],
        ("Layer", f"Width ({unit})"),
    )
    return WidthChart(
        plot,
        [at(layer, mean) for layer, mean, _ in rows],
        [at(layer, mean + sd) for layer, mean, sd in edges]
        + [at(layer, mean - sd) for layer, mean, sd in reversed(edges)],
    )


def _gap_rows(spots: Map, outages: Sequence[Outage]) -> dict[int, float]:
    """How much of each row's height to mark: all if a layer in it went unseen, else a part."""
    up, rows = spots.up, dict[int, float]()
    for outage in outages if up.name == "level" else ():
        unseen, ends = outage.layers
        for layer in ends or [spots.no_layer]:
            rows.setdefault(up.bin_of(layer), 0.4)
        if unseen:
            first, last = max(up.bin_of(unseen[0]), 0), min(up.bin_of(unseen[-1]), up.bins)
            rows |= dict.fromkeys(range(first, last + 1), 1.0)
    return {row: share for row, share in rows.items() if 0 <= row < up.bins}


def _levels(spot: Spot) -> list[str]:
    flagged = "most" if spot.share >= 0.5 else "some" if spot.share >= 0.1 else "stray"
    return [flagged if spot.flagged else "clean", *(["unjudged"] if spot.unjudged else [])]


def _round_values(low: float, high: float, most: float, whole: bool = False) -> list[float]:
    """About `most` values from `low` to `high`, in steps of 1, 2 or 5 times a power of ten."""
    least = max((high - low) / max(most, 1), 1 if whole else 1e-9)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    return [round(n * step, 9) for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
