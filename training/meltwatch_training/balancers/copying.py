"""Balancers that add copies of minority frames: ROS, RDA and COS of Dasari et al. (2022)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meltwatch_training.arrays import Images, Ints, Reals
from meltwatch_training.balancers.balancer import Balancer
from meltwatch_training.balancers.clustering import find_exemplars
from meltwatch_training.balancers.rotation import rotate
from meltwatch_training.data.thumbnails import thumbnails


def shortfalls(labels: NDArray[Any], majority: Any) -> Iterator[tuple[Ints, int]]:
    """The members of each class that is smaller than the majority, and how many it lacks."""
    names, counts = np.unique(labels, return_counts=True)
    target = counts.max() if majority is None else np.sum(labels == majority)
    for name, count in zip(names, counts, strict=True):
        if count < target:
            yield np.flatnonzero(labels == name), int(target - count)


class Copier(Balancer):
    """Repeats the frames `sample_indices_`, each copy turned by its share of `max_angle_deg`."""

    sample_indices_: Ints
    _turns: Reals

    def resample(self, X: ArrayLike, y: ArrayLike) -> tuple[Images, NDArray[Any]]:
        labels = np.asarray(y)
        images = np.asarray(X)[self.sample_indices_]
        if self.max_angle_deg and self._turns.any():
            images[len(labels) :] = rotate(images[len(labels) :], self._turns * self.max_angle_deg)
        return images, labels[self.sample_indices_]


@dataclass
class Rda(Copier):
    """Random data augmentation: rotated copies of all minority frames alike.

    Each class grows to the size of `majority`, by default the largest.
    """

    max_angle_deg: float = 15.0
    majority: Any = None
    random_state: int = 0
    _turn: ClassVar[float] = 1

    def fit(self, X: ArrayLike, y: ArrayLike, **ignored: ArrayLike | None) -> Self:
        images, labels = np.asarray(X), np.asarray(y)
        random = np.random.default_rng(self.random_state)
        copies = [
            members[self._choose(images[members], wanted, random)]
            for members, wanted in shortfalls(labels, self.majority)
        ]
        self.sample_indices_ = np.concatenate([np.arange(len(labels)), *copies])
        self._turns = self._turn * random.uniform(-1, 1, sum(map(len, copies)))
        return self

    def _choose(self, images: Images, wanted: int, random: np.random.Generator) -> Ints:
        return np.resize(random.permutation(len(images)), wanted)


class Ros(Rda):
    """Random oversampling: exact copies, drawn with replacement."""

    _turn = 0

    def _choose(self, images: Images, wanted: int, random: np.random.Generator) -> Ints:
        return random.integers(len(images), size=wanted)


@dataclass
class Cos(Rda):
    """Cluster-based oversampling: rotated copies that even out the sizes of a class's clusters.

    `embed` maps (n, height, width) images to the features that are clustered, as in `Cada`.
    """

    embed: Callable[[Images], Reals] = thumbnails

    def _choose(self, images: Images, wanted: int, random: np.random.Generator) -> Ints:
        exemplars = find_exemplars(self.embed(images), self.random_state)
        _, cluster_of, sizes = np.unique(exemplars, return_inverse=True, return_counts=True)
        grown = sizes + random.random(len(sizes))  # the fraction settles ties
        for _ in range(wanted):
            grown[grown.argmin()] += 1
        return np.concatenate(
            [
                np.resize(random.permutation(np.flatnonzero(cluster_of == cluster)), copies)
                for cluster, copies in enumerate(grown.astype(int) - sizes)
            ]
        )
