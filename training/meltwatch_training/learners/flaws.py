"""Made-up flaws, from which a network learns to notice local irregularity without labels."""

from functools import cache

import cv2
import numpy as np

from meltwatch_models.frames import Floats
from meltwatch_training.arrays import Ints

_STAMP = 16
_STAMPS = 1536
_SPOT, _SCRATCH, _PATCH = _STYLES = range(3)
_REACH_PX = {_SPOT: (0.45, 1.8), _SCRATCH: (0.9, 3.6), _PATCH: (0.9, 3.6)}
_PIXELS_PER_FLAW = 1400
_PLACES_TRIED = 6


def add_flaws(batch: Floats, random: np.random.Generator) -> Floats:
    """Draw spots, scratches and misplaced patches into (n, height, width) images, in place.

    Returns by how much each pixel changed.
    """
    count, height, width = batch.shape
    clean = batch.copy()
    darkest, brightest = (limit(clean, axis=(1, 2), keepdims=True) for limit in (np.min, np.max))
    frame, span = np.arange(count)[:, None, None], np.arange(_STAMP) - _STAMP // 2
    for _ in range(max(1, round(height * width / _PIXELS_PER_FLAW))):
        row, column = _places(clean, random)
        rows, columns = row + span[:, None], column + span
        window = frame, rows.clip(0, height - 1), columns.clip(0, width - 1)
        stamp = np.asarray(random.integers(_STAMPS, size=count))
        down, across = random.integers(2, 14, (2, *frame.shape)) * random.choice(
            [-1, 1], (2, *frame.shape)
        )
        patch = clean[
            frame, (rows + down).clip(0, height - 1), (columns + across).clip(0, width - 1)
        ]
        # Bright places are mostly darkened and dark ones brightened, so that the flaw shows.
        darker = random.uniform(darkest, brightest) < clean[frame, row, column]
        before = batch[window]
        stain = random.uniform(0.3, 1, frame.shape) * (
            np.where(darker, darkest, brightest) - before
        )
        change = np.where(stamp[:, None, None] % len(_STYLES) == _PATCH, patch - before, stain)
        batch[window] = before + _stamps()[stamp] * change
    return np.asarray(np.abs(batch - clean))


def _places(batch: Floats, random: np.random.Generator) -> tuple[Ints, Ints]:
    """One place in each image, more often than not on an edge, where flaws are hardest to see."""
    count, height, width = batch.shape
    row, column = (random.integers(1, side - 1, (count, _PLACES_TRIED)) for side in (height, width))
    frame = np.arange(count)[:, None]
    steepness = np.abs(batch[frame, row - 1, column] - batch[frame, row + 1, column])
    steepness += np.abs(batch[frame, row, column - 1] - batch[frame, row, column + 1])
    pick = (steepness.argmax(axis=1) * (random.random(count) < 0.6))[:, None]
    return row[frame, pick][..., None], column[frame, pick][..., None]


@cache
def _stamps() -> Floats:
    """Soft-edged shapes from 0 to 1, in the three styles by turns."""
    random = np.random.default_rng(0)
    stamps = np.zeros((_STAMPS, _STAMP, _STAMP), np.uint8)
    for number, stamp in enumerate(stamps):
        style = number % len(_STYLES)
        reach = np.exp(random.uniform(*np.log(_REACH_PX[style])))
        points = np.cumsum(random.normal(0, reach, (4, 2)), axis=0)
        # Four fractional bits, so that the smallest flaws are not all alike.
        outline = (16 * (points - points.mean(axis=0) + _STAMP / 2)).astype(np.int32)
        if style != _SCRATCH:
            cv2.fillPoly(stamp, [outline], 255, cv2.LINE_AA, 4)
        cv2.polylines(stamp, [outline], style != _SCRATCH, 255, 1, cv2.LINE_AA, 4)
    return (stamps / 255).astype(np.float32)
