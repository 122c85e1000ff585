"""Pool width, length, area and centre."""

import cv2
import numpy as np
from numpy.typing import NDArray

from meltwatch_models.frames import Floats
from meltwatch_models.preparation import Preparation
from meltwatch_stream.judging.picture import Levels
from meltwatch_stream.settings.schema import PoolSettings

WIDTH, LENGTH, AREA, X, Y = range(5)


class Geometry:
    """Measures the ellipse that has the same second moments as the bright region."""

    def __init__(self, preparation: Preparation, settings: PoolSettings) -> None:
        self._level = settings.level
        step = 2**preparation.halvings
        scale = settings.mm_per_px or 1.0
        self._cell = step * scale
        height, width = preparation.input_size
        rows, columns = preparation.crop
        # Whole numbers about the centre keep the float32 sums exact, whatever the batch size.
        y, x = np.indices((height, width)) - np.array([height // 2, width // 2])[:, None, None]
        self._moments = np.stack(
            [x * 0 + 1, x, y, x * x + y * y, x * x - y * y, 2 * x * y], -1
        ).astype(np.float32)
        self._origin = scale * np.array(
            [columns.start + step * (width // 2 + 0.5), rows.start + step * (height // 2 + 0.5)]
        )

    def measure(self, images: Floats, levels: Levels) -> NDArray[np.float64]:
        """(n, 5): WIDTH, LENGTH, AREA, X and Y of each image. The area is 0 if it has no pool."""
        count = len(images)
        edge = ((levels.core + levels.background) / 2)[:, None, None]
        bright = images > (edge if self._level is None else self._level)
        bright[:, 0] = bright[:, :, 0] = False  # keeps rows and images apart when flattened
        # Pools fill a small part of the picture. The window takes in one dark row and column.
        left, top, width, height = cv2.boundingRect(bright.view(np.uint8).max(axis=0))
        rows, columns = np.s_[max(top - 1, 0) : top + height, max(left - 1, 0) : left + width]
        pool = _without_specks(bright[:, rows, columns].ravel(), width + 1)
        moments = self._moments[rows, columns].reshape(-1, 6)
        sums = (pool.reshape(count, len(moments)).astype(np.float32) @ moments).astype(np.float64)
        _, x, y, spread, stretch, skew = (sums / np.maximum(sums[:, :1], 1)).T
        xx, yy = x * x, y * y
        spread = spread - xx - yy + 1 / 6  # a pixel is a square, not a point
        elongation = np.hypot(stretch - xx + yy, skew - 2 * x * y)
        result = np.empty((5, count))
        result[WIDTH], result[LENGTH] = spread - elongation, spread + elongation
        result[:AREA] = np.sqrt(8 * result[:AREA])
        result[AREA], result[X], result[Y] = sums[:, 0] * self._cell, x, y
        result *= self._cell
        result[X:] += self._origin[:, None]
        return result.T.round(3)


def _without_specks(bright: NDArray[np.bool_], width: int) -> NDArray[np.bool_]:
    """Keep what a 3×3 square fits into. Spatter would weigh heavily, so far from the centre.

    This is a morphological opening; on rows this short, OpenCV's takes five times as long.
    """
    pad = np.zeros(2 * width + 2, np.bool_)
    flat = np.concatenate((pad, bright, pad))
    for combine in (np.bitwise_and, np.bitwise_or):
        for step in (1, width):
            flat = combine(combine(flat[: -2 * step], flat[step:-step]), flat[2 * step :])
    return flat
