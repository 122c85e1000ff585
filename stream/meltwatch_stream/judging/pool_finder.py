"""Finding the pool: one connected region, followed from frame to frame."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from meltwatch_models.frames import Floats, Frame
from meltwatch_models.preparation import Preparation
from meltwatch_stream.judging.mask import Mask
from meltwatch_stream.judging.regions import (
    AREA,
    AT_MASK,
    BOTTOM,
    FIELDS,
    LENGTH,
    LEVEL,
    ROW_STEP,
    RUNS,
    TOP,
    WIDTH,
    Reals,
    Whole,
    WindowSearch,
    find_regions,
)
from meltwatch_stream.temperature import TemperatureScale

_PLAIN_FILL = 0.965
"""No shape fills its own ellipse better than an ellipse does, and anything apart from it spoils
that. So bright pixels that fill this much are one region, but for specks worth a few percent."""
_UNBROKEN_FILL = 0.9
"""Enough where each row has one run of bright pixels."""
_SMALL_CELLS = 40
"""Shrinking lowers the peak of a pool of fewer cells, so that is taken at full resolution."""
_HOT_PART = 7
_KEPT_SHARE = 0.67
_PLAIN_ROWS, _FINE_ROWS = 24, 96
"""It takes more rows to tell what is connected, than to measure a large, plain shape."""
_FEWEST_ROWS, _MOST_TRIES = 48, 8
_OUTWARDS = np.array([[-1], [1], [-1], [1]])


def fill_of(regions: Reals) -> Reals:
    """Each region's area against that of its ellipse."""
    ellipses = np.pi / 4 * regions[WIDTH] * regions[LENGTH]
    return np.asarray(regions[AREA] / np.maximum(ellipses, 1e-9))


class PoolFinder:
    """The shrunk image, whose pixels are called cells here, says where to read the frame."""

    def __init__(
        self,
        size: tuple[int, ...],
        preparation: Preparation,
        mask: Mask | None,
        scale: TemperatureScale | None,
    ) -> None:
        self._mask, self._scale = mask, scale
        self._cell = 2**preparation.halvings
        rows, columns = preparation.crop
        self._origin = np.array([[rows.start], [rows.start], [columns.start], [columns.start]])
        self._limits = np.array([[size[0]], [size[0]], [size[1]], [size[1]]])
        self._followed: tuple[int, int] | None = None

    def find(
        self, frames: Sequence[Frame], images: Floats, levels: Floats, backgrounds: Floats | None
    ) -> Reals:
        """The table of each frame's region above its level.

        `backgrounds` says that the levels lie half-way from there to the shrunk images' peaks.
        """
        bright = images > levels[:, None, None]
        boxes, cells = _boxes(images, bright)
        small, own = cells < _SMALL_CELLS, np.full(len(frames), np.nan)
        if backgrounds is not None:
            own = np.where(small, backgrounds, own)
        windows = self._within(self._in_pixels(boxes + _OUTWARDS))
        rows = np.where(small, _FINE_ROWS, _PLAIN_ROWS)
        search = WindowSearch(np.arange(len(frames)), windows, rows, levels.astype(float), own)
        table = np.zeros((len(FIELDS), len(frames)))

        # Most frames hold one plain pool, which needs no tracing.
        plain = 2 * cells > (boxes[1] - boxes[0]) * (boxes[3] - boxes[2])
        if plain.any():
            tried = search if plain.all() else search.only(plain)
            table[:, plain] = found = find_regions(frames, tried, self._mask, self._scale)
            # Past the dark cells around a large pool there are only specks.
            cut = self._is_cut(found, tried).any(axis=0) & small[plain]
            cut |= self.at_border(found)
            unbroken = found[RUNS] * found[ROW_STEP] == found[BOTTOM] - found[TOP]
            plain[plain] = (fill_of(found) > np.where(unbroken, _UNBROKEN_FILL, _PLAIN_FILL)) & ~cut
        if not plain.all():
            search = search.only(~plain)
            seeds = self._hot_parts(images[search.places], levels[search.places])
            rows = np.full(len(search.places), _FINE_ROWS)
            self._trace(frames, search._replace(rows=rows, seeds=self._in_pixels(seeds)), table)
        return table

    def follow(self, x: float, y: float) -> None:
        """Prefer the region at this place of the frame, as if the last pool had been there."""
        row, _, column, _ = self.in_cells(np.array([[y], [y], [x], [x]]))[:, 0]
        self._followed = max(int(row), 0), max(int(column), 0)

    def in_cells(self, boxes: Reals) -> Reals:
        return np.asarray((boxes - self._origin) / self._cell)

    def at_border(self, regions: Reals) -> NDArray[np.bool_]:
        """Whether each region touches the picture's border or the mask."""
        bounds = regions[TOP:ROW_STEP]
        reached = ((bounds <= 0) | (bounds >= self._limits)).any(axis=0)
        return np.asarray(reached | (regions[AT_MASK] > 0))

    def _trace(self, frames: Sequence[Frame], search: WindowSearch, table: Reals) -> None:
        """Find the regions connected to the seeds, in windows that are moved until they fit."""
        for attempt in range(_MOST_TRIES):
            table[:, search.places] = found = find_regions(frames, search, self._mask, self._scale)
            bounds, steps = found[TOP:ROW_STEP].astype(int), found[ROW_STEP].astype(int)
            cut = self._is_cut(found, search)
            too_coarse = (
                (steps > 1) & (bounds[1] - bounds[0] < _FEWEST_ROWS * steps) & (not attempt)
            )
            if not (again := (cut.any(axis=0) | too_coarse) & (found[AREA] > 0)).any():
                return
            wider = search.windows + _OUTWARDS * cut * (2 * self._cell << attempt)
            windows = self._within(np.where(too_coarse, bounds + _OUTWARDS * self._cell, wider))
            settled = np.full(len(again), np.nan)
            search = search._replace(windows=windows, levels=found[LEVEL], backgrounds=settled)
            search = search.only(again)

    def _is_cut(self, regions: Reals, search: WindowSearch) -> NDArray[np.bool_]:
        """On which sides a region reaches its window's edge, where the frame goes on."""
        reaches = (regions[TOP:ROW_STEP] - search.windows) * _OUTWARDS >= 0
        return np.asarray(reaches & (search.windows > 0) & (search.windows < self._limits))

    def _hot_parts(self, images: Floats, levels: Floats) -> Whole:
        """The cell with the most heat around it, or the one followed so far if that comes close.

        A spark or a glint may be brighter than the pool, but holds less heat.
        """
        count, height, width = images.shape
        excess = np.zeros((count, height + _HOT_PART // 2, width), np.float32)
        np.subtract(images, levels[:, None, None], out=excess[:, :height])
        np.maximum(excess, 0, out=excess)
        ones = np.ones(_HOT_PART, np.float32)
        heat = cv2.sepFilter2D(
            excess.reshape(-1, width), -1, ones, ones, borderType=cv2.BORDER_CONSTANT
        ).reshape(excess.shape)
        heat *= excess > 0
        cells = []
        for at, best in enumerate(heat.reshape(count, -1).argmax(axis=1).tolist()):
            row, column = divmod(best, width)
            if not (most := heat.item(at, row, column)):
                row, column = divmod(int(images[at].argmax()), width)
            elif self._followed:
                y, x = min(self._followed[0], height - 1), min(self._followed[1], width - 1)
                if heat.item(at, y, x) > _KEPT_SHARE * most:
                    row, column = y, x
            self._followed = row, column
            cells.append((row, row + 1, column, column + 1))
        return np.array(cells).T

    def _in_pixels(self, boxes: Whole) -> Whole:
        return np.asarray(boxes * self._cell + self._origin)

    def _within(self, windows: Whole) -> Whole:
        return np.asarray(np.minimum(np.maximum(windows, 0), self._limits))


def _boxes(images: Floats, bright: NDArray[np.bool_]) -> tuple[Whole, Whole]:
    """The box around each image's bright cells, or else its brightest; and how many there are."""
    count, height, width = images.shape
    bright[:, :, 0] = False  # keeps the rows apart; the windows' margin takes it in again
    flat = bright.ravel()
    changes = (flat[1:] != flat[:-1]).nonzero()[0]
    before, last = changes[::2], np.append(changes[1::2], len(flat) - 1)[: (len(changes) + 1) // 2]
    bounds = before.searchsorted(np.arange(count + 1) * (height * width))
    boxes, cells = np.empty((4, count), np.int64), np.zeros(count, np.int64)
    if (found := bounds[1:] > bounds[:-1]).any():
        firsts, lines = bounds[:-1][found], before // width
        boxes[:, found] = (
            lines[firsts] % height,
            lines[bounds[1:][found] - 1] % height + 1,
            np.minimum.reduceat(before - lines * width, firsts) + 1,
            np.maximum.reduceat(last - lines * width, firsts) + 1,
        )
        cells[found] = np.add.reduceat(last - before, firsts)
    if not found.all():
        row, column = np.divmod(images[~found].reshape(-1, height * width).argmax(axis=1), width)
        boxes[:, ~found] = row, row + 1, column, column + 1
    return boxes, cells
