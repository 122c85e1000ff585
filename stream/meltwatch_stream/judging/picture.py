"""A few numbers per prepared image, for telling a pool from darkness, glare or a frozen camera."""

from typing import NamedTuple

import cv2
import numpy as np

from meltwatch_models.frames import Floats

_PAIR = np.ones((2, 2), np.uint8)


class Levels(NamedTuple):
    """Pixel values of n images, each (n,)."""

    peak: Floats
    core: Floats  # the peak that a 2×2 patch reaches, which no hot pixel can fake
    mean: Floats
    background: Floats  # the mean of the darkest row
    noise: Floats  # the mean step between neighbours


def measure_levels(images: Floats) -> Levels:
    count, height, width = images.shape
    # One OpenCV call for the batch, stacked. A first row sees the image above, so it is left out.
    eroded = cv2.erode(images.reshape(-1, width), _PAIR).reshape(count, -1)
    rows = images @ np.full(width, 1 / width, np.float32)
    sample = images[:, :: max(1, height // 6)].reshape(count, -1)
    return Levels(
        peak=images.reshape(count, -1).max(axis=1),
        core=eroded[:, width if height > 1 else 0 :].max(axis=1),
        mean=rows.sum(axis=1) / height,
        background=rows.min(axis=1),
        noise=np.abs(sample[:, 1:] - sample[:, :-1]).sum(axis=1) / sample.shape[1],
    )
