"""A few numbers per prepared image, for telling a pool from darkness, glare or a frozen camera."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meltwatch_models.frames import Floats


class Levels(NamedTuple):
    """Pixel values of n images, each (n,)."""

    peak: Floats
    core: Floats  # the peak that two diagonal neighbours reach, which no hot pixel or line can fake
    mean: Floats
    background: Floats  # the mean of the darkest row
    noise: Floats  # the mean step between neighbours


def measure_levels(images: Floats) -> Levels:
    count, height, width = images.shape
    flat = images.reshape(count, -1)
    rows = images @ np.full(width, 1 / width, np.float32)
    sample = images[:, :: max(1, height // 6)].reshape(count, -1)
    return Levels(
        peak=flat.max(axis=1),
        core=measure_cores(images),
        mean=rows.sum(axis=1) / height,
        background=rows.min(axis=1),
        noise=np.abs(sample[:, 1:] - sample[:, :-1]).sum(axis=1) / sample.shape[1],
    )


def measure_cores(images: NDArray[Any]) -> NDArray[Any]:
    count, height, width = images.shape
    flat, diagonal = images.reshape(count, -1), min(width + 1, height * width - 1)
    pairs = np.minimum(flat[:, diagonal:], flat[:, : height * width - diagonal])
    return np.asarray(pairs.max(axis=1))
