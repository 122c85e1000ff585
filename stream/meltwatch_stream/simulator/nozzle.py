"""What a coaxial thermal camera sees besides the pool: the nozzle's rim, reflections and powder."""

from functools import lru_cache

import numpy as np

from meltwatch_models.frames import Floats
from meltwatch_stream.simulator import toolpath
from meltwatch_stream.simulator.chance import Dice, Series, Wobble
from meltwatch_stream.simulator.picture import Canvas, Shift, Spot, unstretched
from meltwatch_stream.simulator.process import State

RING_MM = 3.5
RING_HALF_WIDTH_MM = 0.35
RING = 0.45
"""The ring's hottest part: above the pool's edge and below its middle, so no level parts them."""
COOLING_S = 1.1
REFLECTIONS = 3
GRAINS = 12
GRAIN_FLIGHT_S = np.linspace(0.004, 0.009, GRAINS)[:, None]


class Nozzle:
    """`strength` scales all of its light."""

    def __init__(self, strength: float, canvas: Canvas, rng: np.random.Generator) -> None:
        self._strength, self._canvas = strength, canvas
        self._hot_side, self._lumps, facing = 2 * np.pi * rng.random(3)
        # The cone's wall mirrors the pool ahead and to the sides; behind lies the pool's own tail.
        self._mirrors = np.linspace(-1.7, 1.7, REFLECTIONS) + 0.3 * np.sin(facing)
        self._flicker = Wobble(rng, [8.0] * 2 * REFLECTIONS)
        self._per_grain = Dice(rng, 3)
        self.ring = lru_cache(maxsize=2)(self._draw_ring)

    def heat(self, state: State) -> Series:
        """The factor on `ring`. The rim glows on through the pauses, and warms again in a track."""
        since_s = np.array([place.since_start_s for place in state.places])
        off_s = np.maximum(since_s - toolpath.TRACK_S, 0)
        warmed = 1 - 0.3 * np.exp(-since_s / 0.5)
        return np.asarray(self._strength * warmed * np.exp(-off_s / COOLING_S))

    def spots(self, t_s: Series, state: State) -> list[Spot]:
        """Reflections of the pool, and grains of powder that light up on their way into it."""
        glint, sway = self._flicker(t_s).astype(np.float64).reshape(2, REFLECTIONS, -1)
        flights, age = np.divmod(t_s / GRAIN_FLIGHT_S, 1)
        turn, miss, heat = self._per_grain(flights * GRAINS + np.arange(GRAINS)[:, None])
        laser_on = np.array([place.laser_on for place in state.places])
        reflections = self._mirrors[:, None] + 0.05 * sway, 2.65, 0.3, 0.33 + 0.05 * glint
        grains = (
            2 * np.pi * turn + (miss - 0.5) * age,
            RING_MM - 2.2 * age,
            0.08,
            laser_on * (0.15 + 0.4 * heat) * np.sqrt(np.sin(np.pi * age)),
        )
        return [
            (x, y, radius, radius, self._strength * height)
            for angle, reach, radius, heights in (reflections, grains)
            for x, y, height in zip(
                unstretched(reach * np.cos(angle)), reach * np.sin(angle), heights, strict=True
            )
        ]

    def _draw_ring(self, shift: Shift) -> Floats:
        height, width = self._canvas.size
        x, y = self._canvas.axes_mm(shift).astype(np.float32)
        x, y = x[:width], y[:height, None]
        angle = np.arctan2(y, x)
        lumps = np.sin(7 * angle + float(self._lumps))
        around = 0.78 + 0.17 * np.cos(angle - float(self._hot_side)) + 0.05 * lumps
        across = (np.sqrt(x**2 + y**2) - RING_MM) / RING_HALF_WIDTH_MM
        return np.asarray(RING * around / (1 + np.square(across**2)), np.float32)
