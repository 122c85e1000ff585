"""The live picture and the trend of the last minute, worked out once for all browsers."""

import threading
import time
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from meltwatch.report import pictures
from meltwatch_stream import measures
from meltwatch_stream.clock import now_us
from meltwatch_stream.judging.geometry import Geometry
from meltwatch_stream.messages import POOL_PROBLEMS, FrameMessage
from meltwatch_stream.settings.schema import PoolSettings
from meltwatch_stream.store import preview
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.queries import history

TREND_S, BIN_US = 60, 200_000
_FRESH_US = 2_000_000
_LOOK_S, _TREND_LOOK_S = 0.025, 0.25
_MOST_VERDICTS = 150_000
_WHITE_HALF_LIFE_S = 60


class Shown(NamedTuple):
    message: FrameMessage
    picture: str
    size: tuple[int, int]
    """Width and height of the frame itself."""
    outline: str
    problem: str | None
    """Why the pool was not measured."""

    @property
    def is_fresh(self) -> bool:
        return abs(now_us() - self.message.t_us) < _FRESH_US


@dataclass(slots=True)
class Bin:
    t_us: int
    peak_score: float | None = None
    flagged: int = 0
    sums: dict[tuple[str, str], tuple[float, int]] = field(default_factory=dict)
    """The sum and the count of each measure, by its name and unit."""

    def mean(self, name: str, unit: str) -> float | None:
        total, count = self.sums.get((name, unit), (0, 0))
        return total / count if count else None


class Pictures:
    """The monitor's newest frame, ready for a browser."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._shown: Shown | None = None
        self._looked_s = self._white = 0.0
        self._lit_us = 0
        self._geometry = lru_cache(1)(self._geometry_for)

    def newest(self) -> Shown | None:
        with self._lock:
            if time.monotonic() - self._looked_s > _LOOK_S:
                self._looked_s, found = time.monotonic(), preview.read(self._folder)
                if found and (self._shown is None or found.message != self._shown.message):
                    self._shown = self._render(found)
            return self._shown

    def _render(self, found: preview.Preview) -> Shown:
        message, frame = found
        # White follows the brightest recent pool, so that a dim one looks dim and noise stays dark.
        white = peak = pictures.peak(frame)
        if message.verdict == "idle":
            white = max(self._white or 8 * peak, peak)
        else:
            faded = self._white * 0.5 ** (
                abs(message.t_us - self._lit_us) / 1e6 / _WHITE_HALF_LIFE_S
            )
            white = self._white = max(faded, peak)
            self._lit_us = message.t_us
        edges = []
        if message.pool or message.pool_problem:
            geometry = self._geometry(message.run, message.settings, frame.shape)
            edges = geometry.outline(frame, message.pool)
        return Shown(
            message,
            pictures.data_url(pictures.false_colour(frame, white)),
            (frame.shape[1], frame.shape[0]),
            pictures.svg_path(edges),
            POOL_PROBLEMS[message.pool_problem] if message.pool_problem else None,
        )

    def _geometry_for(self, run: str, number: int, size: tuple[int, ...]) -> Geometry:
        with self._folder.reading() as db:
            pool = history.settings_of(db, run, number).get("pool", {})
        return Geometry(size, PoolSettings.model_validate(pool))


class Trend:
    """Made from the verdict log, so that it shows every flagged frame, however short."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._bins: dict[int, Bin] = {}
        self._run, self._seq, self._looked_s = "", -1, 0.0
        self._units = {"width": ""}

    def of(self, run: str, measure: str = "width") -> dict[str, Any]:
        """The last minute as points: time, peak score, flagged frames, the measure's mean."""
        with self._lock:
            if time.monotonic() - self._looked_s > _TREND_LOOK_S:
                self._catch_up(run)
                self._looked_s = time.monotonic()
            unit = self._units.get(measure, "")  # pixels and millimetres cannot share an axis
            points = [
                (each.t_us, each.peak_score, each.flagged, each.mean(measure, unit))
                for each in self._bins.values()
            ]
            names = sorted(self._units, key=measures.in_order)
            titles = [(name, measures.title_of(name)) for name in names]
            return {"points": points, "unit": unit, "measures": titles}

    def _catch_up(self, run: str) -> None:
        if run != self._run:
            self._run, self._seq, self._units = run, -1, {"width": ""}
        with self._folder.reading() as db:
            logged = history.newest_verdicts(db, run, self._seq, _MOST_VERDICTS)
            for number, messages in groupby(logged, lambda each: each.t_us // BIN_US):
                self._add(self._bins.setdefault(number, Bin(number * BIN_US)), list(messages))
        since_us = now_us() - TREND_S * 10**6
        self._bins = {n: each for n, each in sorted(self._bins.items()) if each.t_us > since_us}

    def _add(self, into: Bin, messages: list[FrameMessage]) -> None:
        self._seq = messages[-1].seq
        if scores := [each.score for each in messages if each.score is not None]:
            into.peak_score = max(into.peak_score or 0, *scores)
            into.flagged += sum(each.verdict == "defect" for each in messages)
        for name, unit, values in measures.series_of(messages):
            self._units[name] = unit
            total, count = into.sums.get((name, unit), (0, 0))
            into.sums[name, unit] = total + float(values.sum()), count + len(values)
