"""The light that the process sends to a coaxial camera.

Each layer of the picture is a sum of upright Gaussian spots. Such a spot is a column times a row,
so a whole layer is one small matrix product, which is what makes the simulator quick.
"""

from functools import lru_cache
from typing import TypeAlias

import numpy as np

from meltwatch_models.frames import Floats, Size
from meltwatch_stream.simulator.chance import Series
from meltwatch_stream.simulator.process import State
from meltwatch_stream.simulator.view import VIEW_MM

TAIL_STRETCH = 1.4
"""Everything behind the laser's axis is drawn this much longer, which gives the pool its tail."""

EDGE = float(np.exp(-1))
EDGE_STEEPNESS = 2.6
LIQUID = 0.26
WIRE_SHADE = 0.3
EVERYWHERE_MM = 1e3

Value: TypeAlias = Series | float
Spot: TypeAlias = tuple[Value, Value, Value, Value, Value]
"""x, y, the two radii at which it has fallen to 1/e, and its height."""
Shift: TypeAlias = tuple[float, float]
"""Where the laser's axis is, in mm to the right of and below the frame's centre."""


def _level(height: float) -> Spot:
    return 0, 0, EVERYWHERE_MM, EVERYWHERE_MM, height


def _liquid(s: State) -> list[Spot]:
    """Clipped, this is the molten area: the pool's rippling outline and any hanging drop."""
    a, b = s.pool_half_length, s.pool_half_width
    spots = [_level(LIQUID / 2 - EDGE * EDGE_STEEPNESS)]
    spots.append((s.pool_x, s.pool_y, a, b, EDGE_STEEPNESS))
    for x, y, height in s.ripples.swapaxes(0, 1)[:3]:
        spots.append((s.pool_x + 0.6 * a * x, s.pool_y + 0.6 * b * y, 0.7, 0.7, 0.07 * height))
    drop = s.drop_radius + 0.01
    return [*spots, (s.tip_x, s.tip_y, drop, drop, EDGE_STEEPNESS * s.dripping)]


def _glow(s: State) -> list[Spot]:
    a, b = s.pool_half_length, s.pool_half_width
    drop = 0.75 * s.drop_radius + 0.01
    spots: list[Spot] = [
        (0, 0, 3.2, 2.6, 0.05),
        (s.pool_x - 0.1, s.pool_y, 0.72 * a, 0.75 * b, 0.33),
        (s.pool_x - 2.3, 0.5 * s.pool_y, 1.5, 0.8 * b, 0.12 * s.bead),
        (s.tip_x - 0.15, s.tip_y, 0.35, 0.55, 0.14 * (1 - s.stubbing)),
        (s.tip_x - 0.1, s.tip_y, drop, drop, 0.5 * s.dripping**2),
    ]
    for x, y, height in s.ripples.swapaxes(0, 1):
        glint = 0.035 * np.abs(height)
        spots.append((s.pool_x + 0.36 * a * y, s.pool_y + 0.36 * b * x, 0.3, 0.38, glint))
    for x, y, direction, brightness in s.sparks.swapaxes(0, 1):
        spots.append((x, y, 0.1, 0.1, brightness))
        trail_x, trail_y = x - 0.14 * np.cos(direction), y - 0.14 * np.sin(direction)
        spots.append((trail_x, trail_y, 0.09, 0.09, 0.5 * brightness))
    return spots


def _wire(s: State) -> list[Spot]:
    """Clipped, this is the share of light that passes the cold wire."""
    start = s.tip_x + 0.45 + 0.8 * s.drop_radius
    spots = [_level(1.25)]
    for along, length, bend in (0, 0.45, 1), (0.7, 0.6, 0.7), (1.7, 0.9, 0.35), (3.4, 1.5, 0):
        y = s.wire_y + bend * (s.tip_y - s.wire_y)
        spots.append((start + along, y, length, 0.42, -0.85 - 0.3 * s.stubbing))
    return spots


def unstretched(x_mm: Series) -> Series:
    return np.where(x_mm < 0, x_mm / TAIL_STRETCH, x_mm)


def stretched(x_mm: Series) -> Series:
    return np.where(x_mm < 0, x_mm * TAIL_STRETCH, x_mm)


class Canvas:
    """The pixel grid. The laser's axis is at its centre, but for a shift."""

    def __init__(self, size: Size) -> None:
        self.size = size
        self.mm_per_px = VIEW_MM / min(size)
        middle = (np.array([[size.width], [size.height]]) - 1) / 2
        self._centred_mm = (np.arange(max(size)) - middle) * self.mm_per_px
        self.powers = lru_cache(maxsize=2)(self._powers)

    def axes_mm(self, shift: Shift) -> Series:
        """Each column's x and each row's y from the laser's axis, both as long as the longer."""
        return np.asarray(self._centred_mm - np.array(shift)[:, None])

    def _powers(self, shift: Shift) -> Floats:
        axes = self.axes_mm(shift)
        axes[0] = unstretched(axes[0])
        powers = np.ones((2, 3, axes.shape[1]), np.float32)
        powers[:, 0], powers[:, 1] = axes**2, axes
        return powers


class PoolDrawing:
    """The pictures of one `State`, each drawn when asked for."""

    def __init__(self, state: State, canvas: Canvas, further_glow: list[Spot]) -> None:
        self._canvas = canvas
        layers = _liquid(state), _glow(state) + further_glow, _wire(state)
        ends = np.cumsum([len(layer) for layer in layers]).tolist()
        self._layers = [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]
        table = np.empty((5, ends[-1], len(state.light)), np.float32)
        for number, spot in enumerate(spot for layer in layers for spot in layer):
            for column, value in enumerate(spot):
                table[column, number] = value
        centre, steepness = table[:2], -1 / table[2:4] ** 2
        # A spot's exponent along either axis, as a polynomial: (time, axis, spot, power).
        terms = np.array([steepness, -2 * steepness * centre, steepness * centre**2])
        self._exponents = np.ascontiguousarray(terms.transpose(3, 1, 2, 0))
        self._heights = np.ascontiguousarray(table[4].T[..., None])

    def draw(self, at: int, shift: Shift) -> Floats:
        """Brightness from 0 to about 1."""
        profiles = self._exponents[at] @ self._canvas.powers(shift)
        # The floor keeps products clear of subnormal numbers, which are very slow.
        profiles.clip(-30, 0, out=profiles)
        rows, columns = np.exp(profiles, out=profiles)
        rows *= self._heights[at]
        height, width = self._canvas.size
        liquid, glow, wire = (columns[k, :height].T @ rows[k, :width] for k in self._layers)
        picture: Floats = liquid.clip(0, LIQUID, out=liquid)
        picture += glow
        picture *= wire.clip(WIRE_SHADE, 1, out=wire)
        return picture
