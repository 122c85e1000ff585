"""The bright region in a window of each frame, at full resolution, for a whole batch at once.

A call into a library for each frame and step would cost more than all the rest of the monitor.
So the windows are stacked, and their rows are reduced to runs of bright pixels.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from meltwatch_models.frames import Frame
from meltwatch_stream.judging.mask import Mask
from meltwatch_stream.judging.picture import measure_cores
from meltwatch_stream.temperature import TemperatureScale

Reals: TypeAlias = NDArray[np.float64]
Whole: TypeAlias = NDArray[np.int64]

(
    WIDTH, LENGTH, AREA, X, Y, PEAK, MEAN, AT_PEAK, ANGLE, LEVEL,
    TOP, BOTTOM, LEFT, RIGHT, ROW_STEP, AT_MASK, RUNS,
) = FIELDS = range(17)  # fmt: skip
"""The rows of a table of regions, in pixels. AT_PEAK is the area that has the value PEAK."""


class WindowSearch(NamedTuple):
    """Where to look in n frames. Each array's last axis is n long."""

    places: Whole
    """Which frames."""
    windows: Whole
    """Top, bottom, left and right."""
    rows: Whole
    """Of a window with twice as many rows or more, about so many are read."""
    levels: Reals
    backgrounds: Reals
    """Unless NaN, the level is half-way from here to the window's peak instead."""
    seeds: Whole | None = None
    """Top, bottom, left and right of a box whose brightest pixel the region is connected to.

    Without them, all that is bright in a window counts as one region.
    """

    def only(self, which: NDArray[Any]) -> "WindowSearch":
        return WindowSearch._make(None if each is None else each[..., which] for each in self)


def find_regions(
    frames: Sequence[Frame], search: WindowSearch, mask: Mask | None, scale: TemperatureScale | None
) -> Reals:
    """A table with a column for each search. MEAN is in °C where `scale` is given."""
    top, bottom, left, right = search.windows
    steps = np.maximum((bottom - top) // search.rows, 1)
    heights, widths = (bottom - top + steps - 1) // steps, right - left
    height, width, areas = int(heights.max()) + 1, (int(widths.max()) | 7) + 1, heights * widths
    if height * width * len(areas) > 3 * areas.sum() and (large := areas > areas.mean()).any():
        # A few large windows would have all the others padded to their size.
        table = np.empty((len(FIELDS), len(areas)))
        for which in large, ~large:
            table[:, which] = find_regions(frames, search.only(which), mask, scale)
        return table

    # A dark first column and last row keep the rows and the frames apart.
    pixel_type = frames[0].dtype
    dark = np.finfo(pixel_type).min if pixel_type.kind == "f" else 0
    stack = np.full((len(areas), height, width), dark, pixel_type)
    cuts = np.array(
        [search.places, top, bottom, left, right, steps, heights, widths + 1]
    ).T.tolist()
    for at, (place, y0, y1, x0, x1, step, rows, end) in enumerate(cuts):
        stack[at, :rows, 1:end] = frames[place][y0:y1:step, x0:x1]
        if mask:
            np.copyto(stack[at, :rows, 1:end], dark, where=mask.outside[y0:y1:step, x0:x1])
    levels = search.levels
    if (own := search.backgrounds == search.backgrounds).any():
        levels = levels.copy()
        levels[own] = (measure_cores(stack[own]) + search.backgrounds[own]) / 2
    values = stack.reshape(len(stack), -1)
    bright = values > _in_type(levels, pixel_type)[:, None]
    if search.seeds is not None:
        boxes = np.vstack([(search.seeds[:2] - top) // steps, search.seeds[2:] - left + 1])
        bright = _connected(stack, bright.reshape(stack.shape), boxes).reshape(values.shape)

    table = np.zeros((len(FIELDS), len(stack)))
    table[LEVEL], table[ROW_STEP] = levels, steps
    pixels = _shapes(table, bright, width, top, left, mask)
    _heat(table, values, bright, pixels, scale)
    return table


def _in_type(levels: Reals, pixel_type: np.dtype[Any]) -> NDArray[Any]:
    """Comparing in the pixels' own type is several times faster."""
    if pixel_type.kind != "f":
        levels = np.minimum(np.maximum(levels, 0), 256**pixel_type.itemsize - 1)
    return levels.astype(pixel_type)


def _connected(stack: NDArray[Any], bright: NDArray[np.bool_], boxes: Whole) -> NDArray[np.bool_]:
    marks = bright.view(np.uint8)
    for values, marked, (y0, y1, x0, x1) in zip(stack, marks, boxes.T.tolist(), strict=True):
        y0, x0 = max(y0, 0), max(x0, 0)
        if (box := values[y0 : max(y1, y0 + 1), x0:x1]).size:
            y, x = divmod(int(box.argmax()), box.shape[1])
            if marked[y0 + y, x0 + x]:
                cv2.floodFill(marked, None, (x0 + x, y0 + y), (2,))
    return np.asarray(marks == 2)


def _shapes(
    table: Reals, bright: NDArray[np.bool_], width: int, top: Whole, left: Whole, mask: Mask | None
) -> Reals:
    """Fill in each region's ellipse and bounds, and return how many of its pixels were read."""
    count, size = bright.shape
    flat = bright.ravel()
    changes = (flat[1:] != flat[:-1]).nonzero()[0]
    if not len(changes):
        return np.zeros(count)
    before, last = changes[::2].astype(np.int32), changes[1::2].astype(np.int32)
    bounds = before.searchsorted(np.arange(0, (count + 1) * size, size, dtype=np.int32))
    runs = bounds[1:] - bounds[:-1]
    table[RUNS] = runs
    found: NDArray[np.bool_] | slice = slice(None) if runs.all() else runs > 0
    firsts = bounds[:-1][found]
    line = before // width
    x0, x1 = before - line * width, last - line * width
    row = line - line // (size // width) * (size // width)

    # Sums of whole numbers are exact, so a frame's figures do not depend on its batch.
    terms = np.empty((7, len(before)))
    n, nx, ny, nxx, nxy, nyy, nnn = terms
    n[:], x, y = x1 - x0, (x0 + x1).astype(float), row.astype(float)  # x is twice the middle
    products = (nx, n, x), (ny, n, y), (nxx, nx, x), (nxy, nx, y), (nyy, ny, y), (nnn, n * n, n)
    for product, first, second in products:
        np.multiply(first, second, out=product)
    sums = np.add.reduceat(terms, firsts, axis=1)
    _, x, y, xx, xy, yy, along = sums / sums[0]
    step, y_first, x_first = table[ROW_STEP, found], top[found], left[found]
    across = (xx - x * x) / 4 + along / 12
    down = (yy - y * y + 1 / 12) * step * step
    skew, stretch, spread = (xy - x * y) * step, across - down, across + down
    elongation = np.hypot(stretch, skew)
    table[:PEAK, found] = (
        np.sqrt(8 * (spread - elongation)),
        np.sqrt(8 * (spread + elongation)),
        sums[0] * step,
        x_first + x / 2,
        y_first + y * step + 0.5,
    )
    table[ANGLE, found] = np.arctan2(skew, stretch) / 2
    table[TOP:ROW_STEP, found] = (
        y_first + row[firsts] * step,
        y_first + (row[bounds[1:][found] - 1] + 1) * step,
        x_first + np.minimum.reduceat(x0, firsts),
        x_first + np.maximum.reduceat(x1, firsts),
    )
    if mask:
        steps = table[ROW_STEP].astype(int).repeat(runs)
        ys, xs = top.repeat(runs) + row * steps, left.repeat(runs)
        touching = mask.is_beside(ys, steps, xs + x0, xs + x1)
        table[AT_MASK, found] = np.logical_or.reduceat(touching, firsts)
    return np.asarray(table[AREA] / table[ROW_STEP])


def _heat(
    table: Reals,
    values: NDArray[Any],
    bright: NDArray[np.bool_],
    pixels: Reals,
    scale: TemperatureScale | None,
) -> None:
    """Fill in each region's peak and mean."""
    own = values * bright
    table[PEAK] = peaks = own.max(axis=1)
    at_peak = np.bitwise_count((own == peaks[:, None]).view(np.uint64)).sum(axis=1, dtype=np.uint32)
    table[AT_PEAK] = at_peak * table[ROW_STEP]
    if scale and not scale.is_straight:
        sums = [scale.celsius(each[lit]).sum() for each, lit in zip(values, bright, strict=True)]
        table[MEAN] = sums / np.maximum(pixels, 1)
        return
    fits = own.dtype.kind == "u" and own.shape[1] <= 2**16
    means = own.sum(axis=1, dtype=np.uint32 if fits else float) / np.maximum(pixels, 1)
    table[MEAN] = scale.celsius(means) if scale else means
