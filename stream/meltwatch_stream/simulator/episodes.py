"""When the wire stubs or drips, and how badly."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from meltwatch_stream.simulator import toolpath
from meltwatch_stream.simulator.settings import SimSettings
from meltwatch_stream.simulator.toolpath import TRACK_S

MARGIN_S = 0.15
"""Smooth transfer before and after each episode, so that two never merge."""
FIRST_STRENGTH = 0.3
STREAM = 39
"""Any number would do. With this one, the default build shows a plain episode early."""


@dataclass(frozen=True, slots=True)
class Episode:
    """One spell of bad transfer, always inside one track."""

    number: int
    kind: Literal["stubbing", "dripping"]
    start_s: float
    end_s: float
    severity: float

    def strength(self, t_s: NDArray[np.float64]) -> NDArray[np.float64]:
        """The severity at each time: it builds up, holds and fades, and is 0 outside."""
        done = (t_s - self.start_s) / (self.end_s - self.start_s)
        ramp = np.minimum(np.minimum(done / 0.3, (1 - done) / 0.1), 1)
        level = self.severity * (FIRST_STRENGTH + (1 - FIRST_STRENGTH) * ramp)
        return np.where((t_s >= self.start_s) & (t_s < self.end_s), level, 0.0)


class EpisodeSchedule:
    """Laser-on time is cut into equal slots with one episode each, so any can be found at once."""

    def __init__(self, settings: SimSettings) -> None:
        self._settings = settings
        self._per_lit_s = settings.episodes_per_minute / 60 / toolpath.LASER_ON_SHARE
        self._numbered = lru_cache(maxsize=256)(self._draw)

    def between(self, start_s: float, end_s: float) -> Iterator[Episode]:
        """The episodes that touch this span of time, in order."""
        if not self._per_lit_s:
            return
        first = int(toolpath.place_at(start_s).track * TRACK_S * self._per_lit_s)
        for episode in map(self._numbered, itertools.count(first)):
            if episode.start_s > end_s:
                return
            if episode.end_s > start_s:
                yield episode

    def _draw(self, number: int) -> Episode:
        rng = np.random.default_rng([self._settings.seed, STREAM, number])
        opens, closes = number / self._per_lit_s, (number + 1) / self._per_lit_s
        wanted_s = rng.uniform(*self._settings.episode_s)

        def room(track: int) -> tuple[float, float]:
            offset = track * TRACK_S
            return max(opens - offset, 0) + MARGIN_S, min(closes - offset, TRACK_S) - MARGIN_S

        def fits_s(track: int) -> float:
            return min(wanted_s, room(track)[1] - room(track)[0])

        drawn = math.floor(rng.uniform(opens, closes) / TRACK_S)
        track = max((drawn, drawn + 1, drawn - 1), key=fits_s)
        earliest, latest = room(track)
        start_s = toolpath.start_s(track) + earliest
        start_s += rng.random() * (latest - earliest - fits_s(track))
        return Episode(
            number,
            "stubbing" if rng.random() < 0.5 else "dripping",
            start_s,
            start_s + fits_s(track),
            rng.uniform(*self._settings.severity),
        )
