"""What every balancer does."""

from typing import Any, Protocol, Self

from numpy.typing import ArrayLike, NDArray

from meltwatch_training.arrays import Images


class Balancer(Protocol):
    """Evens out the classes of a training set, in the manner of imbalanced-learn.

    The costly choice of frames is apart from the copying, so that one `fit` serves every input
    size and rotation range that training tries.
    """

    max_angle_deg: float

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        mistakes: ArrayLike | None = None,
    ) -> Self:
        """Choose what to add to the (n, height, width) images X with labels y."""

    def resample(self, X: ArrayLike, y: ArrayLike) -> tuple[Images, NDArray[Any]]:
        """The frames that `fit` saw, at any size and unchanged, followed by the new ones."""

    def fit_resample(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        mistakes: ArrayLike | None = None,
    ) -> tuple[Images, NDArray[Any]]:
        """`fit`, then `resample`."""
        return self.fit(X, y, groups=groups, mistakes=mistakes).resample(X, y)
