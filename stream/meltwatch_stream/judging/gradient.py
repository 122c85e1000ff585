"""How steeply the temperature falls behind the pool."""

from collections.abc import Sequence

import cv2
import numpy as np

from meltwatch_models.frames import Frame
from meltwatch_stream.judging.mask import Mask
from meltwatch_stream.judging.regions import ANGLE, LENGTH, LEVEL, WIDTH, Reals, X, Y
from meltwatch_stream.temperature import TemperatureScale

_SAMPLES, _FITTED = 48, 9
"""Samples in one pool's length, and how many of them, from the edge on, give the slope."""
_LINES, _LINE_GAP = 5, 0.04
_MOST_RISE = 0.2
_OFFSETS = np.arange(_FITTED) - (_FITTED - 1) / 2


def gradients_behind(
    frames: Sequence[Frame], regions: Reals, scale: TemperatureScale, mask: Mask | None
) -> Reals:
    """°C per pixel along each region's long axis; NaN where that stretch is not in plain view.

    The camera does not know which way the head travels. Behind is the end beyond which the
    metal is warmer.
    """
    count, (height, width) = len(frames), frames[0].shape
    spacing, gap = regions[LENGTH] / _SAMPLES, regions[WIDTH] * _LINE_GAP
    cos, sin = np.cos(regions[ANGLE]), np.sin(regions[ANGLE])
    along, aside = spacing * [cos, sin], gap * [-sin, cos]
    centre = regions[[X, Y]] - 0.5
    corner = centre - _SAMPLES * along - _LINES // 2 * aside
    maps = np.ascontiguousarray(np.transpose([along, aside, corner]))
    size, flags = (2 * _SAMPLES + 1, _LINES), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    strips = [
        cv2.warpAffine(frame, each, size, None, flags, cv2.BORDER_REPLICATE)
        for frame, each in zip(frames, maps, strict=True)
    ]
    line = np.mean(strips, axis=1, dtype=float)
    ends = np.stack([line[:, _SAMPLES:], line[:, _SAMPLES::-1]], axis=1)
    start = _SAMPLES // 4  # the middle may lie in the wire's shadow
    edge = (ends[..., start:] <= regions[LEVEL, :, None, None]).argmax(axis=2) + start
    fitted = np.minimum(edge[..., None] + np.arange(_FITTED), _SAMPLES)
    beyond = scale.celsius(np.take_along_axis(ends, fitted, axis=2))
    each, end = np.arange(count), beyond.sum(axis=2).argmax(axis=1)
    slope = -(beyond[each, end] * _OFFSETS).sum(axis=1) / (_OFFSETS @ _OFFSETS)
    reach = edge[each, end] + _FITTED - 1
    x, y = centre + (1 - 2 * end) * reach * along
    seen = (reach <= _SAMPLES) & (x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1)
    seen &= ends[each, end, edge[each, end]] <= regions[LEVEL]
    # Where it rises again, the stretch has run into the nozzle or a reflection.
    falling = beyond[each, end]
    rise = (falling - np.minimum.accumulate(falling, axis=1)).max(axis=1)
    seen &= rise < _MOST_RISE * (falling[:, 0] - falling[:, -1])
    if mask:
        seen[seen] = ~mask.outside[y[seen].astype(int), x[seen].astype(int)]
    return np.where(seen, slope / np.maximum(spacing, 1e-9), np.nan)
