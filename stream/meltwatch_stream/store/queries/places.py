"""Where in a job frames were flagged: a map of spots, and the frames behind each spot."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from meltwatch_stream.messages import Alarm
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.spans import LOST_HERE
from meltwatch_stream.store.summaries import Place, place_of

View: TypeAlias = Literal["x", "y", "top", "time"]
Extent: TypeAlias = dict[str, tuple[float, float]]
MAX_COLUMNS, MAX_ROWS = 120, 80

_LONGEST_PASS_US = 10_000_000
_PASS = "run, first_seq, last_seq, first_us, layer, track, defect, lost"
_AXES: dict[View, tuple[str, str]] = {
    "x": ("x_mm", "level"),
    "y": ("y_mm", "level"),
    "top": ("x_mm", "y_mm"),
    "time": ("into_s", "level"),
}
# A stretch covers up to a millimetre and a second; finer spots would show holes that are none.
_FINEST = {"x_mm": 1, "y_mm": 1, "level": 1, "into_s": 2}
# Frames without a layer get the level below the lowest. Travel with the laser off is left out.
_STRETCHES = """
    WITH starts AS MATERIALIZED (
        SELECT layer, min(first_us) AS start_us FROM layers
        WHERE job = :job AND (:layer IS NULL OR layer = :layer) GROUP BY layer
    ), placed AS NOT MATERIALIZED (
        SELECT s.*, ifnull(s.layer, :no_layer) AS level, (first_us - start_us) / 1e6 AS into_s
        FROM starts CROSS JOIN stretches AS s INDEXED BY {index}
        WHERE job = :job AND s.layer IS starts.layer AND ({counts})
    )"""
_PLACED = _STRETCHES.format(index="stretches_by_layer", counts="ok OR defect OR unknown OR lost")
_OF_NOTE = _STRETCHES.format(index="stretches_of_note", counts="defect OR unknown OR lost")


class Axis(NamedTuple):
    name: str
    low: int
    step: int
    bins: int

    def bin_of(self, value: float) -> int:
        return (math.floor(value) - self.low) // self.step


class Spot(NamedTuple):
    column: int
    row: int
    flagged: int
    unjudged: int
    """Frames that were lost, or could not be judged."""
    share: float
    """The share of flagged frames in the spot's worst stretch."""


class Area(NamedTuple):
    """A rectangle of a view; each span includes its first value, and not its second."""

    across: tuple[float, float]
    up: tuple[float, float]


class Pass(NamedTuple):
    """One passage of the head through an area."""

    run: str
    first_seq: int
    last_seq: int
    first_us: int
    layer: int | None
    track: int | None
    flagged: int


@dataclass(frozen=True)
class Map:
    job: str
    view: View
    layer: int | None
    across: Axis
    up: Axis
    spots: list[Spot]
    unplaced: int
    """Flagged frames that have no position, and so are in no spot."""
    no_layer: int
    starts_us: dict[int | None, int]

    def spot_of(self, alarm: Alarm) -> tuple[int, int] | None:
        """The column and row in which an alarm began, if it is on this map."""
        return self.spot_at(place_of(alarm.context), alarm.first_us)

    def spot_at(self, place: Place, t_us: int | None) -> tuple[int, int] | None:
        if place.job != self.job or self.layer not in (None, place.layer):
            return None
        start_us = self.starts_us.get(place.layer)
        level = self.no_layer if place.layer is None else place.layer
        values = {
            "x_mm": place.x_mm,
            "y_mm": place.y_mm,
            "level": level if 0 <= level - self.up.low < self.up.bins * self.up.step else None,
            "into_s": None if start_us is None or t_us is None else (t_us - start_us) / 1e6,
        }
        across, up = values[self.across.name], values[self.up.name]
        if across is None or up is None:
            return None
        column, row = self.across.bin_of(across), self.up.bin_of(up)
        # A stretch lies where it began, so an alarm in the last one may be just past the edge.
        return min(max(column, 0), self.across.bins - 1), min(max(row, 0), self.up.bins - 1)


def extent(db: Db, job: str, layer: int | None = None) -> Extent:
    """From where to where the lit frames lie, along those of x and y that are known."""
    query = f"{_PLACED} SELECT min(x_mm), max(x_mm), min(y_mm), max(y_mm) FROM placed"
    ends = db.execute(query, _scope(db, job, layer)).fetchone()
    spans = {"x_mm": ends[0:2], "y_mm": ends[2:4]}
    return {name: span for name, span in spans.items() if span[0] is not None}


def defect_map(
    db: Db, job: str, within: Extent, view: View | None = None, layer: int | None = None
) -> Map | None:
    """A job, or one layer of it, as spots. None if no lit frame has the view's position.

    `within` is its `extent`, with any further layers to make room for as `level`. The default
    view is along the part's longer side, or by time where no position is known.
    """
    scope, spans = _scope(db, job, layer), dict(within)
    if view is None:
        sides = [name for name in spans if name != "level"]
        longer = max(sides, key=lambda name: spans[name][1] - spans[name][0], default=None)
        view = "time" if longer is None else "x" if longer == "x_mm" else "y"
    layers = db.execute(
        """SELECT layer, ifnull(layer, :no_layer), min(first_us), max(last_us), sum(defect)
           FROM layers WHERE job = :job AND (:layer IS NULL OR layer = :layer) GROUP BY layer
           HAVING sum(ok + defect + unknown + lost)""",
        scope,
    ).fetchall()
    names = _AXES[view]
    if layers:
        levels = [*(row[1] for row in layers), *spans.get("level", ())]
        spans["level"] = min(levels), max(levels)
        spans["into_s"] = 0, max(row[3] - row[2] for row in layers) / 1e6
    if not all(name in spans for name in names):
        return None
    across = _axis(names[0], spans[names[0]], MAX_COLUMNS)
    up = _axis(names[1], spans[names[1]], MAX_ROWS)
    number, on_map = _spot_query(across, up)
    # Grouping sorts, so the clean stretches, which are nearly all, are only listed.
    seen = db.execute(f"{_PLACED} SELECT DISTINCT {number} FROM {on_map}", scope)
    noted = db.execute(
        f"""{_OF_NOTE} SELECT {number}, sum(defect), sum(unknown + {LOST_HERE.format("placed")}),
               max(defect * 1.0 / max(ok + defect, 1)) FROM {on_map} GROUP BY 1""",
        scope,
    )
    counts = {spot: (0, 0, 0.0) for (spot,) in seen} | {each[0]: each[1:] for each in noted}
    spots = [Spot(n % across.bins, n // across.bins, *counts[n]) for n in sorted(counts)]
    unplaced = sum(row[4] for row in layers) - sum(spot.flagged for spot in spots)
    starts_us = {row[0]: row[2] for row in layers}
    return Map(job, view, layer, across, up, spots, unplaced, scope["no_layer"], starts_us)


def spot_means(
    db: Db, spots: Map, measure: str, left_out: Iterable[tuple[str, int]]
) -> dict[tuple[int, int], float]:
    """A measure's mean by column and row, without the frames of some runs' settings."""
    number, on_map = _spot_query(spots.across, spots.up)
    values = {
        "path": f"$.{json.dumps(measure, ensure_ascii=False)}",
        "left_out": json.dumps([f"{run} {settings}" for run, settings in left_out]),
    }
    rows = db.execute(
        f"""{_PLACED} SELECT spot, sum(mean * frames) / sum(frames) FROM (
               SELECT {number} AS spot, json_extract(means, :path) AS mean,
                   ok + defect + unknown AS frames FROM {on_map}
               AND run || ' ' || settings NOT IN (SELECT value FROM json_each(:left_out)))
           WHERE mean NOT NULL AND frames GROUP BY spot""",
        _scope(db, spots.job, spots.layer) | values,
    )
    return {(spot % spots.across.bins, spot // spots.across.bins): mean for spot, mean in rows}


def _spot_query(across: Axis, up: Axis) -> tuple[str, str]:
    """SQL for a stretch's spot as one number, and for the stretches that have one."""
    # Rounded down first, since subtracting could round a value just below an edge up onto it.
    whole = "(CAST({0} AS INTEGER) - ({0} < CAST({0} AS INTEGER)))".format
    column, row = (f"({whole(a.name)} - {a.low}) / {a.step}" for a in (across, up))
    on_map = f"placed WHERE {across.name} >= {across.low} AND {up.name} NOT NULL"
    return f"{column} + ({row}) * {across.bins}", on_map


def passes(
    db: Db, job: str, view: View, layer: int | None, area: Area, limit: int = 60
) -> list[Pass]:
    """The passages through an area of a map; those with the most flagged frames first."""
    across, up = _AXES[view]
    bounds = dict(zip(("a0", "a1", "u0", "u1"), (*area.across, *area.up), strict=True))
    stretches = db.execute(
        f"""{_PLACED} SELECT {_PASS} FROM placed
           WHERE {across} >= :a0 AND {across} < :a1 AND {up} >= :u0 AND {up} < :u1
           ORDER BY run, first_seq""",
        _scope(db, job, layer) | bounds,
    )
    return sorted(_joined(stretches), key=lambda each: -each.flagged)[:limit]


def latest_passes(db: Db, stretches: int = 1000) -> list[Pass]:
    """The newest lit stretches, of any job or none, by track; the newest first."""
    rows = db.execute(
        f"SELECT {_PASS} FROM stretches WHERE ok OR defect OR unknown ORDER BY rowid DESC LIMIT ?",
        (stretches,),
    )
    return _joined(reversed(rows.fetchall()))[::-1]


def _joined(stretches: Iterable[Any]) -> list[Pass]:
    found: list[Pass] = []
    for *columns, lost in stretches:
        new, last = Pass(*columns), found[-1] if found else None
        if (
            last
            and (last.run, last.layer, last.track) == (new.run, new.layer, new.track)
            and new.first_seq <= last.last_seq + 1 + lost
            and new.first_us - last.first_us < _LONGEST_PASS_US
        ):
            found[-1] = last._replace(last_seq=new.last_seq, flagged=last.flagged + new.flagged)
        else:
            found.append(new)
    return found


def _scope(db: Db, job: str, layer: int | None) -> dict[str, Any]:
    lowest = db.execute("SELECT min(layer) FROM layers WHERE job = ?", (job,)).fetchone()[0]
    return {"job": job, "layer": layer, "no_layer": min(lowest or 0, 1) - 1}


def _axis(name: str, span: tuple[float, float], most: int) -> Axis:
    start, high = math.floor(span[0]), span[1]
    step = max(_FINEST[name], math.ceil((math.floor(high) + 1 - start) / most))
    return Axis(name, start, step, int((high - start) // step) + 1)
