"""Rigid moving least squares deformation (Schaefer, McPhail and Warren, 2006)."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Points: TypeAlias = NDArray[np.complex128]
"""Places in a picture, as x + iy."""


def deform(points: Points, handles: Points, targets: Points) -> Points:
    """Where `points` go when `handles` are dragged to `targets`.

    Each point follows the turn and shift that best fit the handles, weighted by their nearness.
    """
    weights = 1 / (np.abs(points[..., None] - handles) ** 2 + 1e-9)
    weights /= weights.sum(axis=-1, keepdims=True)
    before, after = weights @ handles, weights @ targets
    pairs = np.conj(handles - before[..., None]) * (targets - after[..., None])
    turn = np.exp(1j * np.angle(np.sum(weights * pairs, axis=-1)))
    return np.asarray(after + turn * (points - before))
