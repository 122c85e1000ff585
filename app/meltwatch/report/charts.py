"""The geometry of the defect map, and axes; the templates turn it into SVG."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from meltwatch_stream.messages import Alarm
from meltwatch_stream.store.queries.coverage import Outage
from meltwatch_stream.store.queries.findings import InspectionFinding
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
    full_width: float = WIDTH
    left, top = LEFT, TOP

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
    caught: list[Marker]
    missed: list[Marker]
    unplaced_findings: int


def map_chart(
    spots: Map,
    alarms: Sequence[tuple[int, Alarm]],
    outages: Sequence[Outage],
    findings: Sequence[InspectionFinding],
) -> MapChart:
    """`alarms` come with the numbers to mark them by."""
    across, up = spots.across, spots.up
    wide, high = min(_PLOT_WIDTH / across.bins, 120), min(320 / up.bins, 24)
    if spots.view == "top":  # the part keeps its shape
        per_mm = min(wide / across.step, min(380 / up.bins, 40) / up.step)
        wide, high = per_mm * across.step, per_mm * up.step
    height, gap = high * up.bins, _gap(wide, high)
    paths: dict[str, list[str]] = defaultdict(list)
    for spot in spots.spots:
        for level in _levels(spot):
            paths[level].append(spot_path(spots, wide, high, spot.column, spot.row))
    for row, share in _gap_rows(spots, outages).items():
        y, w, h = height - (row + 1) * high, wide * across.bins, (high - gap) * share
        paths["gap"].append(f"M0 {y:.1f}h{w:.1f}v{h:.1f}h-{w:.1f}z")

    def mark(numbered: Iterable[tuple[int, tuple[int, int] | None]]) -> list[Marker]:
        """One marker to a spot, with the lowest number."""
        marked = {at: number for number, at in sorted(numbered, reverse=True) if at}
        few = len(marked) <= _MOST_NUMBERED
        return [
            Marker((column + 0.5) * wide, height - (row + 0.5) * high, number if few else None)
            for (column, row), number in marked.items()
        ]

    markers = mark((number, spots.spot_of(alarm)) for number, alarm in alarms)
    found = [(n, spots.spot_at(each.place, each.t_us)) for n, each in enumerate(findings, 1)]
    caught = mark(each for each in found if findings[each[0] - 1].alarm)
    missed = mark(each for each in found if not findings[each[0] - 1].alarm)
    unplaced = sum(at is None for _, at in found) if spots.layer is None else 0

    layered = up.name == "level"
    middle = 0.5 if layered else 0  # a layer's number stands beside its row, not below it
    values = round_values(up.low, up.low + up.step * up.bins - layered, height / 26, whole=True)
    plot = Plot(
        wide * across.bins,
        height,
        [
            Tick((value - across.low) / across.step * wide, f"{value:g}")
            for value in round_values(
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
    joined = {level: "".join(paths[level]) for level in ordered}
    return MapChart(spots, plot, joined, markers, caught, missed, unplaced)


def spot_path(spots: Map, wide: float, high: float, column: int, row: int) -> str:
    gap = _gap(wide, high)
    x, y, w, h = column * wide, (spots.up.bins - row - 1) * high, wide - gap, high - gap
    return f"M{x:.1f} {y:.1f}h{w:.1f}v{h:.1f}h-{w:.1f}z"


def _gap(wide: float, high: float) -> int:
    return 1 if min(wide, high) > 6 else 0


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


def round_values(low: float, high: float, most: float, whole: bool = False) -> list[float]:
    """About `most` values from `low` to `high`, in steps of 1, 2 or 5 times a power of ten."""
    least = max((high - low) / max(most, 1), 1 if whole else 1e-9)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    return [round(n * step, 9) for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
