"""The simulated cell: frames, their ground truth and the cell's `context` messages."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from meltwatch_models.frames import Frame, Size
from meltwatch_models.info import Capture
from meltwatch_stream.simulator import toolpath
from meltwatch_stream.simulator.chance import Dice, Series
from meltwatch_stream.simulator.episodes import Episode
from meltwatch_stream.simulator.nozzle import Nozzle
from meltwatch_stream.simulator.picture import Canvas, PoolDrawing, Shift, stretched
from meltwatch_stream.simulator.process import Process, State
from meltwatch_stream.simulator.sensor import FULL_SCALE, NOISE_OFFSETS, ProtectiveWindow, Sensor
from meltwatch_stream.simulator.settings import SimSettings
from meltwatch_stream.simulator.view import CameraView

BLOCK = 128
"""The process is worked out for this many frames at a time."""
DARK = 1e-4
POWER_W = 2400.0
FEED_MM_S = 25.0
STANDOFF_MM = 10.0


@dataclass(frozen=True, slots=True)
class Truth:
    """What one frame really shows. The pool's figures are None while the laser is off."""

    label: Literal["ok", "stubbing", "dripping", "idle"]
    laser_on: bool
    severity: float = 0.0
    """At this moment: it builds up to the episode's own severity."""
    episode: int | None = None
    width_mm: float | None = None
    length_mm: float | None = None
    centre_mm: tuple[float, float] | None = None
    """x to the right and y down, from the centre of the frame. It follows wander and a bump."""
    shift_mm: tuple[float, float] = (0.0, 0.0)
    """How far wander and a bump have moved the whole picture."""
    gain: float = 1.0
    """The factor that wander puts on the picture's brightness."""


@dataclass(frozen=True, slots=True)
class _Block:
    state: State
    pictures: PoolDrawing
    noise: list[list[int]]
    geometry: list[list[float]]
    shifts: list[Shift]
    gains: list[float]
    nozzle_heat: Series | None


class SimulatedCell:
    """An endless build. Frame `index` is taken `index / fps` seconds in; ask in any order.

    >>> cell = SimulatedCell(SimSettings(seed=1))
    >>> cell.frame(0).shape, cell.truth(0).label
    ((128, 128), 'ok')
    """

    full_scale = FULL_SCALE

    def __init__(self, settings: SimSettings) -> None:
        self.settings = settings
        self.size = Size(settings.height, settings.width)
        self.capture = Capture(simulated=True, fps=settings.fps)
        process, dice, window, sensor, view, nozzle = np.random.default_rng(settings.seed).spawn(6)
        self._process = Process(settings, process)
        self._noise = Dice(dice, 2)
        self._window = ProtectiveWindow(self.size, window)
        self._sensor = Sensor(self.size, sensor)
        self._canvas = Canvas(self.size)
        self._view = CameraView(settings, view)
        self._nozzle = Nozzle(settings.nozzle, self._canvas, nozzle)
        self.mm_per_px = self._canvas.mm_per_px
        self._block = lru_cache(maxsize=8)(self._work_out)

    def frame(self, index: int) -> Frame:
        """A new array of 12-bit values in uint16."""
        block, at = self._block(index // BLOCK), index % BLOCK
        light = float(block.state.light[at])
        shift = block.shifts[at]
        if light < DARK:
            picture = np.zeros(self.size, np.float32)
        else:
            picture = block.pictures.draw(at, shift)
        if block.nozzle_heat is not None:
            picture *= light
            picture += float(block.nozzle_heat[at]) * self._nozzle.ring(shift)
            light = 1
        if fouling := self.fouling(index):
            picture = self._window.pass_through(picture, fouling)
        return self._sensor.expose(picture, light * block.gains[at], *block.noise[at])

    def truth(self, index: int) -> Truth:
        block, at = self._block(index // BLOCK), index % BLOCK
        state, view = block.state, (block.shifts[at], block.gains[at])
        if not state.places[at].laser_on:
            return Truth("idle", laser_on=False, shift_mm=view[0], gain=view[1])
        width, length, x, y = block.geometry[at]
        if episode := state.episodes[at]:
            severity = float(state.stubbing[at] + state.dripping[at])
            return Truth(episode.kind, True, severity, episode.number, width, length, (x, y), *view)
        return Truth("ok", True, 0.0, None, width, length, (x, y), *view)

    def context(self, index: int) -> dict[str, object]:
        """What the cell's controller would send. It knows its set points, and no defect."""
        place = toolpath.place_at(index / self.settings.fps)
        job, layer, track = place.numbers
        x_mm, y_mm, z_mm = place.position_mm
        return {
            "job": f"sim-{self.settings.seed}-{job}",
            "layer": layer,
            "track": track,
            "x_mm": round(x_mm, 3),
            "y_mm": round(y_mm, 3),
            "z_mm": round(z_mm, 3),
            "laser_on": place.laser_on,
            "power_w": POWER_W * place.laser_on,
            "feed_mm_s": FEED_MM_S * place.laser_on,
            "standoff_mm": STANDOFF_MM,
        }

    def fouling(self, index: int) -> float:
        """How fouled the window is, from 0 to 1."""
        return min(1.0, self.settings.fouling_per_minute * index / self.settings.fps / 60)

    def episodes(self, until_s: float) -> list[Episode]:
        """Every episode that has begun by `until_s`, whether or not a frame falls in it."""
        return list(self._process.episodes.between(0, until_s))

    def _work_out(self, number: int) -> _Block:
        if number < 0:
            raise IndexError("frames are counted from 0")
        indices = np.arange(number * BLOCK, (number + 1) * BLOCK)
        t_s = indices / self.settings.fps
        state = self._process.at(t_s)
        (right, down), gains = self._view.at(t_s)
        front = state.pool_x + state.pool_half_length
        back = stretched(state.pool_x - state.pool_half_length)
        centre = (front + back) / 2 + right, state.pool_y + down
        geometry = [2 * state.pool_half_width, front - back, *centre]
        nozzle = self._nozzle if self.settings.nozzle else None
        return _Block(
            state,
            PoolDrawing(state, self._canvas, nozzle.spots(t_s, state) if nozzle else []),
            (self._noise(indices).T * NOISE_OFFSETS).astype(int).tolist(),
            np.transpose(geometry).tolist(),
            list(zip(right.tolist(), down.tolist(), strict=True)),
            gains.tolist(),
            nozzle.heat(state) if nozzle else None,
        )
