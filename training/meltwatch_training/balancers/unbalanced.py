"""The baseline that every balancer has to beat."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meltwatch_training.arrays import Images
from meltwatch_training.balancers.balancer import Balancer


class Unbalanced(Balancer):
    """Leaves the training set as it is."""

    max_angle_deg = 0.0

    def fit(self, X: ArrayLike, y: ArrayLike, **ignored: ArrayLike | None) -> Self:
        return self

    def resample(self, X: ArrayLike, y: ArrayLike) -> tuple[Images, NDArray[Any]]:
        return np.asarray(X), np.asarray(y)
