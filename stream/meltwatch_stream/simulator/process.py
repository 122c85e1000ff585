"""The pool, the wire and the spatter as functions of time. It looks right; it is not physics.

Lengths are in mm from the laser's axis. The head travels towards +x, where the wire comes from.
"""

from dataclasses import dataclass

import numpy as np

from meltwatch_stream.simulator import toolpath
from meltwatch_stream.simulator.chance import Dice, Series, Wobble
from meltwatch_stream.simulator.episodes import Episode, EpisodeSchedule
from meltwatch_stream.simulator.settings import SimSettings

FREEZING_S = 0.6
RIPPLES = 4
SPARKS = 3
SPARK_LIFE_S = np.array([[0.011], [0.017], [0.023]])
DROPS_HZ = 14.0
STUB_HZ = 19.0


@dataclass(frozen=True, slots=True)
class State:
    """The process at a row of times. The last axis of every array is time."""

    places: list[toolpath.PathPoint]
    episodes: list[Episode | None]
    stubbing: Series
    dripping: Series
    light: Series
    """1 for a usual pool, 0 once it has gone dark."""
    pool_x: Series
    pool_y: Series
    pool_half_length: Series
    pool_half_width: Series
    bead: Series
    """How much hot bead lies behind the pool, from 0 to 1."""
    ripples: Series
    """(x, y, height) × RIPPLES, with x and y as shares of the pool's half axes."""
    tip_x: Series
    tip_y: Series
    wire_y: Series
    drop_radius: Series
    sparks: Series
    """(x, y, direction, brightness) × SPARKS."""


class Process:
    def __init__(self, settings: SimSettings, rng: np.random.Generator) -> None:
        self.episodes = EpisodeSchedule(settings)
        self._fading_s = 0.3 * settings.afterglow_s
        # Metal that cools slowly also loses less of its light at the moment the laser stops.
        self._first_glow = np.interp(settings.afterglow_s, [0.01, 1], [0.25, 0.7])
        self._slow = Wobble(rng, [1.5] * 4)
        self._fast = Wobble(rng, [25.0] * 7)
        self._ripples = Wobble(rng, [45.0] * 3 * RIPPLES)
        self._per_track = Dice(rng, 4)
        self._per_spark = Dice(rng, 4)

    def at(self, t_s: Series) -> State:
        places = [toolpath.place_at(t) for t in t_s.tolist()]
        track, since_s = np.array(places).T
        episodes: list[Episode | None] = [None] * len(t_s)
        stub, drip = np.zeros((2, len(t_s)))
        for episode in self.episodes.between(t_s[0], t_s[-1]):
            strength = episode.strength(t_s)
            (stub if episode.kind == "stubbing" else drip)[:] += strength
            for at in np.flatnonzero(strength).tolist():
                episodes[at] = episode

        slow, fast = self._slow(t_s), self._fast(t_s)
        track_size, track_light, track_y, track_tip = self._per_track(track) - 0.5
        layer = track // toolpath.TRACKS_PER_LAYER % toolpath.LAYERS_PER_JOB
        # The first layers lose heat to the plate, and each track starts on cold metal.
        cold = 0.05 * np.exp(-layer / 3) + 0.12 * np.exp(-since_s / 0.04)
        laser_on = since_s < toolpath.TRACK_S
        off_s = np.maximum(since_s - toolpath.TRACK_S, 0)
        laser = np.where(laser_on, 1, self._first_glow * np.exp(-off_s / self._fading_s))
        molten = np.exp(-off_s / FREEZING_S)

        # A stubbing wire scrapes the pool's floor, whips sideways and chills the pool.
        whip = stub * np.sin(2 * np.pi * STUB_HZ * t_s + slow[3])
        # A dripping wire melts early: a drop swells on its tip and starves the pool until it falls.
        swell = (DROPS_HZ * t_s + 0.2 * slow[3]) % 1
        splash = drip * np.exp(-swell / 0.12)
        size = 1 - cold + 0.04 * track_size + 0.015 * slow[0] + 0.12 * splash
        size -= 0.1 * stub + 0.16 * drip * (0.4 + swell)
        size *= 0.4 + 0.6 * molten
        unrest = molten * (1 + 1.2 * stub + 0.8 * drip)
        light = 1 - cold + 0.08 * track_light + 0.025 * slow[1] + 0.02 * fast[0] * unrest
        wire_y = 0.14 * track_y + 0.025 * slow[2]

        ripples = self._ripples(t_s).reshape(3, RIPPLES, -1).astype(np.float64)
        ripples[2] *= unrest
        return State(
            places=places,
            episodes=episodes,
            stubbing=stub,
            dripping=drip,
            light=laser * (light - 0.16 * stub + 0.08 * drip),
            pool_x=0.03 * fast[1] * unrest,
            pool_y=0.5 * wire_y + 0.025 * fast[2] * unrest + 0.12 * whip,
            pool_half_length=1.7 * size * (1 + 0.018 * fast[3] * unrest),
            pool_half_width=1.5 * size * (1 + 0.014 * fast[4] * unrest),
            bead=1 - np.exp(-since_s / 0.25),
            ripples=ripples,
            tip_x=0.65 + 0.16 * track_tip + 0.08 * fast[5] - 1.2 * stub + drip * (1 + 0.55 * drip),
            tip_y=wire_y + 0.035 * fast[6] * unrest + 0.55 * whip,
            wire_y=wire_y,
            drop_radius=np.sqrt(drip) * (0.3 + 0.55 * swell),
            sparks=self._sparks(t_s, (off_s < 0.02) * (0.05 + 0.55 * stub + 0.25 * drip)),
        )

    def _sparks(self, t_s: Series, chance: Series) -> Series:
        flights, age = np.divmod(t_s / SPARK_LIFE_S, 1)
        luck, turn, speed, heat = self._per_spark(flights * SPARKS + np.arange(SPARKS)[:, None])
        direction = 2 * np.pi * turn
        reach = 1.0 + (2 + 3 * speed) * age
        brightness = (luck < chance) * (0.15 + 0.4 * heat) * (1 - 0.7 * age)
        return np.array(
            [reach * np.cos(direction), reach * np.sin(direction), direction, brightness]
        )
