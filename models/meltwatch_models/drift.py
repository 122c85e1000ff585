"""Domain shift: how far a sample of embeddings lies from a reference (Stacke et al., 2021)."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from meltwatch_models.frames import Floats

_LEVELS = (np.arange(64) + 0.5) / 64
_FLOOR_MARGIN = 1.25
_BLOCKS = 5


def quantiles(embeddings: Floats) -> NDArray[np.float64]:
    """Each channel's distribution as evenly spaced quantiles: (n, channels) to (64, channels)."""
    return np.quantile(embeddings.astype(np.float64), _LEVELS, axis=0, method="inverted_cdf")


def wasserstein_shift(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    """The mean over channels of the 1-D Wasserstein distance between two `quantiles` tables."""
    return float(np.abs(first - second).mean())


class DriftReference(BaseModel):
    """What the embeddings of good frames looked like in training."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    quantiles: list[list[float]]
    floor: float

    @classmethod
    def from_good_frames(cls, embeddings: Floats, groups: NDArray[Any]) -> Self:
        """Build the reference from good frames' (n, channels) embeddings, in capture order.

        Two samples of one process always differ, and two layers differ more. So the floor is
        set by the group that lies furthest from the whole (every job has a first layer), or by
        the furthest stretch where groups are few.
        """
        names, counts = np.unique(groups, return_counts=True)
        parts = [groups == name for name in names[counts >= 10]]
        if len(parts) < 3:
            block = np.arange(len(embeddings)) * _BLOCKS // len(embeddings)
            parts = [block == number for number in np.unique(block)]
        whole = quantiles(embeddings)
        shifts = [wasserstein_shift(whole, quantiles(embeddings[part])) for part in parts]
        floor = max(_FLOOR_MARGIN * max(shifts), 1e-9)
        return cls(quantiles=whole.tolist(), floor=floor)

    def ratio(self, embeddings: Floats) -> float:
        """The shift of (n, channels) live embeddings, in floors: above 1 is drift."""
        return wasserstein_shift(np.array(self.quantiles), quantiles(embeddings)) / self.floor
