"""The pool's size, place and temperature in each frame, or why it has none."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, Literal, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from meltwatch_models.frames import Floats, Frame
from meltwatch_models.preparation import Preparation
from meltwatch_stream.judging import regions as r
from meltwatch_stream.judging.gradient import gradients_behind
from meltwatch_stream.judging.mask import Mask
from meltwatch_stream.judging.picture import Levels, measure_cores, measure_levels
from meltwatch_stream.judging.pool_finder import PoolFinder, fill_of
from meltwatch_stream.judging.regions import Reals
from meltwatch_stream.judging.spatter import count_spots
from meltwatch_stream.messages import Context, Pool, PoolProblem
from meltwatch_stream.settings.schema import PoolSettings
from meltwatch_stream.temperature import TemperatureScale

Measured: TypeAlias = Pool | PoolProblem

_FEWEST_PIXELS = 9
_LEAST_FILL = 0.7
"""A pool fills its ellipse, even with a tail or the wire's shadow. With the nozzle it does not."""
_LONE_PEAK = 4
_MOST_SATURATED = 0.8
_CLIPPED_PIXELS = 8
"""So many pixels of exactly the peak value have clipped, whatever the sensor's range is."""
_USUAL_LIMITS = np.array([[1023], [4095], [16383], [65535]])
_SPOT_CONTRAST, _SPOT_NOISES = 0.1, 3
_PROBLEMS: tuple[PoolProblem, ...] = ("none", "saturated", "border", "merged")


class Geometry:
    """Measures frames of one size, in the order in which they were taken."""

    def __init__(self, size: tuple[int, ...], settings: PoolSettings) -> None:
        # Its own, so that a new model does not move the widths.
        self.preparation = Preparation.for_sizes([size])
        self._settings = settings
        self._mask = Mask(settings.mask, size, self.preparation) if settings.mask else None
        self._scale = TemperatureScale(settings.temperature) if settings.temperature else None
        self._pool = PoolFinder(size, self.preparation, self._mask, self._scale)
        self._melt = PoolFinder(size, self.preparation, self._mask, None)
        self._unit: Literal["mm", "px"] = "mm" if settings.mm_per_px else "px"
        self._mm = mm = settings.mm_per_px or 1.0
        self._factors = np.array([mm, mm, mm * mm, mm, mm])[:, None]

    def measure(
        self,
        frames: Sequence[Frame],
        full_scale: float | None = None,
        contexts: Sequence[Context | None] = (),
        shrunk: tuple[Floats, Levels] | None = None,
    ) -> list[Measured]:
        """`shrunk` saves work where the frames have been through `preparation` already."""
        shrunk = shrunk or self._shrink(frames)
        images, levels = self._masked(*shrunk)
        found = self._find(frames, images, levels)
        saturated, at_full_scale = _saturation(found, full_scale_of(frames[0], full_scale))
        problems = np.array(
            [
                found[r.AREA] < _FEWEST_PIXELS,
                at_full_scale & (saturated > _MOST_SATURATED),
                self._pool.at_border(found),
                fill_of(found) < _LEAST_FILL,
            ]
        )
        heights = np.maximum(
            _SPOT_CONTRAST * (levels.core - levels.background), _SPOT_NOISES * levels.noise
        )
        boxes = self._pool.in_cells(found[r.TOP : r.ROW_STEP])
        spatter = count_spots(
            shrunk[0], heights, boxes, self._mask.cells_outside if self._mask else None
        )
        heat = found[r.PEAK : r.AT_PEAK]
        temperatures: list[Any] = []
        if self._scale:
            heat[0] = self._scale.celsius(heat[0])
            temperatures = self._temperatures(self._scale, frames, images, found, contexts)
        pools: list[Measured] = list(
            map(
                Pool,
                repeat(self._unit),
                *(found[: r.PEAK] * self._factors).round(3 if self._unit == "mm" else 1).tolist(),
                *heat.round(1).tolist(),
                saturated.round(4).tolist(),
                spatter.tolist(),
                *temperatures,
            )
        )
        for at in np.flatnonzero(problems.any(axis=0)).tolist():
            pools[at] = _PROBLEMS[problems[:, at].argmax()]
        return pools

    def within_mask(self, images: Floats, levels: Levels) -> Levels:
        """So that a nozzle that glows on is not taken for a lit pool."""
        return self._masked(images, levels)[1]

    def clipped(self, frames: Sequence[Frame], full_scale: float | None = None) -> Reals:
        """The saturated share of each frame's region, whether or not that can be measured."""
        found = self._find(frames, *self._masked(*self._shrink(frames)))
        share, _ = _saturation(found, full_scale_of(frames[0], full_scale))
        return np.asarray(share * (found[r.AREA] >= _FEWEST_PIXELS))

    def outline(self, frame: Frame, pool: Pool | None = None) -> list[NDArray[np.float64]]:
        """The edges, as (x, y) points, of the region that `pool` was measured on or refused for."""
        if pool:
            self._pool.follow(pool.x / self._mm, pool.y / self._mm)
        found = self._find([frame], *self._masked(*self._shrink([frame])))[:, 0]
        if found[r.AREA] < _FEWEST_PIXELS:
            return []
        reach = int(found[r.ROW_STEP]) - 1
        top, bottom, left, right = found[r.TOP : r.ROW_STEP].astype(int).tolist()
        window = np.s_[(top := max(top - reach, 0)) : bottom, left:right]
        bright = frame[window] > found[r.LEVEL]
        if self._mask:
            bright &= ~self._mask.outside[window]
        _, labels, stats, _ = cv2.connectedComponentsWithStats(
            bright.view(np.uint8), connectivity=4
        )
        region = labels == 1 + np.abs(stats[1:, cv2.CC_STAT_AREA] - found[r.AREA]).argmin()
        edges, _ = cv2.findContours(region.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        return [edge[:, 0] + np.array([left + 0.5, top + 0.5]) for edge in edges if len(edge) > 4]

    def _shrink(self, frames: Sequence[Frame]) -> tuple[Floats, Levels]:
        return (images := self.preparation.apply(frames)), measure_levels(images)

    def _masked(self, images: Floats, levels: Levels) -> tuple[Floats, Levels]:
        if self._mask:
            images = self._mask.apply(images, levels.background)
            levels = levels._replace(
                core=measure_cores(images),
                peak=images.max(axis=(1, 2)),
                mean=images.mean(axis=(1, 2)),
            )
        return images, levels

    def _find(self, frames: Sequence[Frame], images: Floats, levels: Levels) -> Reals:
        if (level := self._settings.level) is not None:
            return self._pool.find(frames, images, np.full(len(frames), level, np.float32), None)
        tops = levels.core
        if self.preparation.halvings > 1:
            # A pool may lie within one cell. A hot pixel is too diluted to look like that.
            lone = levels.peak - levels.background > _LONE_PEAK * (tops - levels.background)
            tops = np.where(lone, levels.peak, tops)
        edges = (tops + levels.background) / 2
        return self._pool.find(frames, images, edges, levels.background)

    def _temperatures(
        self,
        scale: TemperatureScale,
        frames: Sequence[Frame],
        images: Floats,
        found: Reals,
        contexts: Sequence[Context | None],
    ) -> list[Any]:
        """The columns of `Pool` from `celsius` on."""
        melt = np.full((2, len(frames)), np.nan)
        whole = np.ones(len(frames), bool)
        if (melting_c := self._settings.melting_c) is not None:
            edges = np.full(len(frames), scale.value_at(melting_c), np.float32)
            found = self._melt.find(frames, images, edges, None)
            whole = ~self._melt.at_border(found) & (fill_of(found) >= _LEAST_FILL)
            # Nothing molten is a size of 0, which a band must see.
            melt = np.where(whole | (found[r.AREA] == 0), found[: r.AREA] * self._mm, melt)
        gradient = np.where(
            whole, gradients_behind(frames, found, scale, self._mask) / self._mm, np.nan
        )
        feeds = np.full(len(frames), np.nan)
        if contexts and self._unit == "mm":
            feeds[:] = [each.feed_mm_s if each and not each.stale else None for each in contexts]
        columns = np.vstack([melt.round(3), gradient.round(2), (gradient * np.abs(feeds)).round()])
        return [repeat(True), *np.ma.masked_invalid(columns).tolist()]


def full_scale_of(frame: Frame, stated: float | None) -> float | None:
    return stated or (255 if frame.dtype == np.uint8 else None)


def _saturation(found: Reals, full_scale: float | None) -> tuple[Reals, NDArray[np.bool_]]:
    """The share of each region that has clipped, and whether at the sensor's known limit."""
    peaks = found[r.PEAK]
    at_limit = peaks >= full_scale if full_scale else (peaks == _USUAL_LIMITS).any(axis=0)
    # In 8 bits, a smooth peak has many pixels of one value without clipping.
    flat_top = (found[r.AT_PEAK] >= _CLIPPED_PIXELS * found[r.ROW_STEP]) & (full_scale != 255)
    share = found[r.AT_PEAK] / np.maximum(found[r.AREA], 1)
    return share * (at_limit | flat_top), at_limit
