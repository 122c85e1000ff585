"""Counting the small bright spots around the pool."""

import numpy as np
from numpy.typing import NDArray

from meltwatch_models.frames import Floats

_REACH = 2
_STEPS = np.indices((2 * _REACH + 1,) * 2).reshape(2, -1) - _REACH
_AROUND = _STEPS[:, np.abs(_STEPS).max(axis=0) == _REACH]
_NEXT = _STEPS[:, np.abs(_STEPS).max(axis=0) == 1]


def count_spots(
    images: Floats, heights: Floats, pools: NDArray[np.float64], masked: NDArray[np.bool_] | None
) -> NDArray[np.int64]:
    """How many peaks in each image stand `heights` above all that lies two pixels from them.

    `pools` has the top, bottom, left and right of a box in each image that does not count.
    """
    count, height, width = images.shape
    flat, far = images.reshape(count, -1), _REACH * (width + 1)
    if height * width <= 2 * far:
        return np.zeros(count, np.int64)
    # Two of the sixteen comparisons rule out nearly all pixels.
    floor = np.maximum(flat[:, : -2 * far], flat[:, 2 * far :])
    floor += heights[:, None]
    image, at = np.divmod((flat[:, far:-far] > floor).ravel().nonzero()[0], floor.shape[1])
    y, x = np.divmod(at + far, width)
    top, bottom, left, right = pools[:, image]
    outside = (y + 1 <= top) | (y >= bottom) | (x + 1 <= left) | (x >= right)
    if masked is not None:
        outside &= ~masked[y, x]
    chosen = (outside & (x >= _REACH) & (x < width - _REACH)).nonzero()[0]
    if not len(chosen):
        return np.zeros(count, np.int64)
    image, pixels = image[chosen], images.ravel()
    at = image * (height * width) + at[chosen] + far
    value = pixels[at]
    around, beside = (pixels[at + (ys * width + xs)[:, None]] for ys, xs in (_AROUND, _NEXT))
    # Of equal neighbours, the first is the peak.
    is_peak = (value > beside[:4].max(axis=0)) & (value >= beside[4:].max(axis=0))
    is_spot = is_peak & (value > around.max(axis=0) + heights[image])
    return np.bincount(image[is_spot], minlength=count)
