"""Trends by layer of the score, the pool's measures and the signals, beside a reference job's."""

from typing import NamedTuple

from meltwatch.report.charts import Plot, Tick, round_values
from meltwatch_stream.measures import title_of
from meltwatch_stream.store import job_totals, layer_measures
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.layer_measures import LayerMeasure
from meltwatch_stream.store.summaries import SCORE

_FLAGGED = "flagged"
_TITLES = {SCORE: "Defect score", _FLAGGED: "Frames flagged"}
_FULL_WIDTH, _WIDTH, _HEIGHT = 440, 366, 120

Point = tuple[float, float]


class LayerTrend(NamedTuple):
    name: str
    own: list[LayerMeasure]
    reference: list[LayerMeasure]


class Line(NamedTuple):
    """Consecutive layers' means, and the outline of one standard deviation around them."""

    points: list[Point]
    band: list[Point]


class TrendChart(NamedTuple):
    title: str
    plot: Plot
    own: list[Line]
    reference: list[Line]


def trends_of(db: Db, job: str, reference: str | None) -> list[LayerTrend]:
    """Each in the unit of the job's last layer; layers and references in another are left out."""
    others = _measures(db, reference) if reference else {}
    found = []
    for name, layers in _measures(db, job).items():
        own, theirs = (
            [each for each in side if each.unit == layers[-1].unit]
            for side in (layers, others.get(name, []))
        )
        found.append(LayerTrend(name, own, theirs))
    return found


def trend_chart(trend: LayerTrend, unseen: set[int]) -> TrendChart | None:
    """None without layers. The job's line is broken at the layers that went `unseen`."""
    own, reference = (
        [(each.layer, each.mean, each.sd) for each in side if each.layer is not None]
        for side in (trend.own, trend.reference)
    )
    if not own:
        return None
    rows = own + reference
    first, last = min(rows)[0] - 0.5, max(rows)[0] + 0.5
    low, high = min(mean - sd for _, mean, sd in rows), max(mean + sd for _, mean, sd in rows)
    floor = 0 if trend.name in _TITLES else float("-inf")
    margin = max(0.1 * (high - low), 0.02 * abs(high)) or 1
    low, high = max(low - margin, floor), high + margin

    def at(layer: float, value: float) -> Point:
        x, y = (layer - first) / (last - first), (high - max(value, floor)) / (high - low)
        return round(x * _WIDTH, 1), round(y * _HEIGHT, 1)

    def line(piece: list[tuple[int, float, float]]) -> Line:
        edges = [(piece[0][0] - 0.5, *piece[0][1:]), *piece, (piece[-1][0] + 0.5, *piece[-1][1:])]
        return Line(
            [at(layer, mean) for layer, mean, _ in piece],
            [at(layer, mean + sd) for layer, mean, sd in edges]
            + [at(layer, mean - sd) for layer, mean, sd in reversed(edges)],
        )

    pieces = [own[:1]]
    for row in own[1:]:
        if row[0] - 1 in unseen:
            pieces.append([])
        pieces[-1].append(row)
    plot = Plot(
        _WIDTH,
        _HEIGHT,
        [Tick(at(v, low)[0], f"{v:g}") for v in round_values(first, last, 9, whole=True)],
        [Tick(at(first, v)[1], f"{v:g}") for v in round_values(low, high, 5)],
        ("Layer", ""),
        _FULL_WIDTH,
    )
    title, unit = _TITLES.get(trend.name) or title_of(trend.name), trend.own[-1].unit
    theirs = [line(reference)] if reference else []
    return TrendChart(f"{title} ({unit})" if unit else title, plot, [*map(line, pieces)], theirs)


def _measures(db: Db, job: str) -> dict[str, list[LayerMeasure]]:
    measured = layer_measures.of_job(db, job)
    flagged = [
        LayerMeasure(each.layer, "%", judged, 100 * each.defect / judged, 0, None, None)
        for each in job_totals.layers(db, job)
        if (judged := each.ok + each.defect)
    ]
    ordered = {SCORE: measured.pop(SCORE, []), _FLAGGED: flagged, **measured}
    return {name: layers for name, layers in ordered.items() if layers}
