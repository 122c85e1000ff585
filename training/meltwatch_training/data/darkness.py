"""Finding the frames that show no lit pool, so that darkness is never learned as good."""

import numpy as np

from meltwatch_stream.judging.picture import measure_levels
from meltwatch_training.arrays import Images, Mask, Reals

_DARK_CONTRAST = 0.125
"""Of the contrast of the brightest frames."""
_BRIGHTEST = 0.98
_LEVEL_WIDTH, _LEVEL_SHARE = 1.15, 0.1
"""A brightness that a tenth of the frames share is a way of running, not a passing afterglow."""
_BELOW_LEVEL, _SPREADS = 0.8, 4
_CHUNK = 4096


def unlit(images: Images, good: Mask) -> Mask:
    """Frames of any class in which nothing stands out, and good ones that only glow."""
    chunks = (images[at : at + _CHUNK].astype(np.float32) for at in range(0, len(images), _CHUNK))
    peak, contrast = np.hstack(
        [(levels.peak, levels.core - levels.mean) for levels in map(measure_levels, chunks)]
    )
    dark = contrast < _DARK_CONTRAST * np.quantile(contrast[good], _BRIGHTEST, method="lower")
    return np.asarray(dark | (good & (peak < _least_lit(peak[good & ~dark]))))


def _least_lit(peaks: Reals) -> float:
    """Well below every common brightness, and far out for the spread of these frames."""
    if not len(peaks) or (usual := float(np.median(peaks))) <= 0:
        return -np.inf
    peaks = np.sort(peaks)
    ends = np.searchsorted(peaks, _LEVEL_WIDTH * peaks, "right")
    first = int(np.argmax(ends - np.arange(len(peaks)) >= _LEVEL_SHARE * len(peaks)))
    lowest_level = float(peaks[(first + max(first, ends[first] - 1)) // 2])
    spread = 1.4826 * float(np.median(np.abs(peaks - usual)))
    return max(min(_BELOW_LEVEL * lowest_level, usual - _SPREADS * spread), lowest_level / 3)
