"""Cropping a frame to its pool, without changing its size."""

import cv2
import numpy as np

from meltwatch_models.frames import Frame

BLOCK = 8
_EDGE = 0.25
"""Of the way from the background to the core."""


def crop_to_pool(frame: Frame) -> Frame:
    """The pool and a block around it stay exact. Elsewhere each block becomes its mean.

    Noise is what takes room, so this shrinks a stored frame to about the pool's share of it,
    while glow and spatter can still be seen.
    """
    height, width = frame.shape
    padded = np.pad(frame, ((0, -height % BLOCK), (0, -width % BLOCK)), "edge")
    blocks = np.nan_to_num(padded.astype(np.float32))
    means = cv2.resize(blocks, None, fx=1 / BLOCK, fy=1 / BLOCK, interpolation=cv2.INTER_AREA)
    background = np.median(means)
    bright = means >= background + _EDGE * (means.max() - background)
    _, parts = cv2.connectedComponents(bright.astype(np.uint8))
    pool = (parts == parts.flat[means.argmax()]).astype(np.uint8)
    left, top, across, down = cv2.boundingRect(cv2.dilate(pool, np.ones((3, 3), np.uint8)))
    exact = np.s_[BLOCK * top : BLOCK * (top + down), BLOCK * left : BLOCK * (left + across)]
    coarse = (means if frame.dtype.kind == "f" else means.round()).astype(frame.dtype)
    cropped: Frame = coarse.repeat(BLOCK, 0).repeat(BLOCK, 1)[:height, :width]
    cropped[exact] = frame[exact]
    return cropped
