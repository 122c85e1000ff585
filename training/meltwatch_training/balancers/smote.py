"""SMOTE (Chawla et al., 2002) on pixels, by imbalanced-learn."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meltwatch_training.arrays import Images
from meltwatch_training.balancers.balancer import Balancer
from meltwatch_training.balancers.copying import shortfalls


@dataclass
class Smote(Balancer):
    """Adds blends of each minority frame and one of its `neighbours` nearest.

    A class too small for that uses all its other frames, and a single frame is repeated.
    """

    neighbours: int = 5
    majority: Any = None
    random_state: int = 0
    max_angle_deg = 0.0

    def fit(self, X: ArrayLike, y: ArrayLike, **ignored: ArrayLike | None) -> Self:
        return self

    def resample(self, X: ArrayLike, y: ArrayLike) -> tuple[Images, NDArray[Any]]:
        images, labels = [np.asarray(X)], [np.asarray(y)]
        for members, wanted in shortfalls(labels[0], self.majority):
            images.append(self._blend(images[0][members], wanted))
            labels.append(np.repeat(labels[0][members[:1]], wanted))
        return np.concatenate(images), np.concatenate(labels)

    def _blend(self, images: Images, wanted: int) -> Images:
        from imblearn.over_sampling import SMOTE  # slow to import, and seldom needed

        count = len(images)
        if count == 1:
            return np.repeat(images, wanted, axis=0)
        smote = SMOTE(
            sampling_strategy={0: count + wanted},
            k_neighbors=min(self.neighbours, count - 1),
            random_state=self.random_state,
        )
        # Differences of unsigned pixels would wrap around. One more row stands in for the
        # majority, which imbalanced-learn asks for but does not look at.
        rows = np.vstack([images.reshape(count, -1), images[0].ravel()], dtype=np.float32)
        blends = smote.fit_resample(rows, np.arange(count + 1) // count)[0][count + 1 :]
        blends = blends if images.dtype.kind == "f" else blends.round()
        return np.asarray(blends, images.dtype).reshape(wanted, *images.shape[1:])
