"""The part of the picture within which the pool is measured."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from meltwatch_models.frames import Floats
from meltwatch_models.preparation import Preparation


class Mask:
    """All outside a polygon of (x, y) points is shut out."""

    def __init__(
        self, points: Sequence[Sequence[float]], size: tuple[int, ...], preparation: Preparation
    ) -> None:
        inside = np.zeros(size, np.uint8)
        cv2.fillPoly(inside, [np.floor(points).astype(np.int32)], (255,))
        self.outside: NDArray[np.bool_] = inside == 0
        self.cells_outside: NDArray[np.bool_] = preparation.apply([inside])[0] < 255
        self._before = np.pad(self.outside.cumsum(axis=1, dtype=np.int32), ((0, 0), (1, 0)))

    def apply(self, images: Floats, backgrounds: Floats) -> Floats:
        """Shrunk images with their background in place of what is shut out."""
        return np.where(self.cells_outside, backgrounds[:, None, None], images)

    def is_beside(
        self, rows: NDArray[Any], steps: NDArray[Any], starts: NDArray[Any], ends: NDArray[Any]
    ) -> NDArray[np.bool_]:
        """Whether each run of pixels has one that is shut out next to it, or `steps` rows off."""
        height, width = self.outside.shape
        near = np.clip([rows - steps, rows, rows + steps], 0, height - 1)
        before, after = np.maximum(starts - 1, 0), np.minimum(ends + 1, width)
        return np.asarray((self._before[near, after] > self._before[near, before]).any(axis=0))
