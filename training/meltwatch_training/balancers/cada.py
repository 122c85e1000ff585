"""Clustering-based adaptive data augmentation (Dasari, Cheddad, Palmquist and Lundberg, 2022)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meltwatch_models.errors import InputError
from meltwatch_training.arrays import Images, Ints, Reals
from meltwatch_training.balancers.clustering import find_exemplars
from meltwatch_training.balancers.copying import Copier
from meltwatch_training.balancers.misses import count_misses, polar_features
from meltwatch_training.data.thumbnails import thumbnails

_REPEATEDLY = 2


@dataclass(frozen=True)
class Cluster:
    """Similar frames of one minority class, and what CADA did with them."""

    label: Any
    members: tuple[int, ...]
    """Indices into X, the exemplar first."""
    misses: int
    """The members' misses in phase 1, added up."""
    hard: int
    """How many members were missed repeatedly."""
    priority: float = 0
    copies: int = 0
    reason: str = ""

    @property
    def chosen(self) -> bool:
        return self.priority > 0


@dataclass
class Cada(Copier):
    """Balances images by adding rotated copies from the clusters that a classifier finds hard.

    Phase 1 counts how often each minority frame is missed in random 70/30 splits. Phase 2
    clusters each minority class by affinity propagation. Phase 3 copies from the clusters that
    hold repeatedly missed frames.

    Parameters
    ----------
    max_angle_deg : copies are turned by up to this much either way.
    ratio : each minority class grows to this multiple of the majority's size.
    majority : the class that is left alone; by default the largest.
    count_weight : a cluster's priority is this much its miss count, as a share of the highest,
        and for the rest the share of its members that are hard.
    spread : the share of the copies drawn from the whole class, so that easy kinds of defect are
        not crowded out. The paper has 0.
    splits, trees : the number of phase 1 splits, and the size of the forest in each.
    embed : maps (n, height, width) images to the (n, channels) features that are clustered.
    describe : maps them to the features that the forests of phase 1 learn from.
    random_state : the seed.

    Attributes
    ----------
    misses_, tests_ : (n,) how often phase 1 missed and tested each frame.
    clusters_ : every `Cluster`, by class and falling priority.
    sample_indices_ : for each returned image, the index of its original in X.

    Examples
    --------
    >>> images = np.random.default_rng(0).integers(0, 200, (40, 32, 32), dtype=np.uint8)
    >>> labels = ["ok"] * 34 + ["pore"] * 6
    >>> cada = Cada(max_angle_deg=15)
    >>> more_images, more_labels = cada.fit_resample(images, labels)
    >>> more_images.shape, sum(cluster.copies for cluster in cada.clusters_)
    ((68, 32, 32), 28)
    """

    max_angle_deg: float = 15.0
    ratio: float = 1.0
    majority: Any = None
    count_weight: float = 0.5
    spread: float = 0.5
    splits: int = 10
    trees: int = 16
    embed: Callable[[Images], Reals] = thumbnails
    describe: Callable[[Images], Reals] = polar_features
    random_state: int = 0

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        mistakes: ArrayLike | None = None,
    ) -> Self:
        """Decide which frames to copy. X may also be (n, height, width, channels).

        Phase 1 keeps `groups` whole, and a frame marked in `mistakes` counts as missed in every
        split.
        """
        images, labels = np.asarray(X), np.asarray(y)
        groups = np.arange(len(labels)) if groups is None else np.asarray(groups)
        logged = np.zeros(len(labels), bool) if mistakes is None else np.asarray(mistakes, bool)
        self._check(images, y=labels, groups=groups, mistakes=logged)
        grey = images.mean(axis=3, dtype=np.float32) if images.ndim == 4 else images
        names, counts = np.unique(labels, return_counts=True)
        majority = names[counts.argmax()] if self.majority is None else self.majority
        minor = labels != majority
        if minor.all() or not minor.any():
            raise InputError(f"CADA needs frames of '{majority}' and of at least one other class")

        self.misses_, self.tests_ = count_misses(
            self.describe(grey),
            minor.astype(np.int64),
            groups,
            self.splits,
            self.trees,
            self.random_state,
        )
        self.misses_[logged & minor] = self.tests_[logged & minor] = max(self.splits, _REPEATEDLY)

        random = np.random.default_rng(self.random_state)
        self.clusters_: list[Cluster] = []
        sources = [np.arange(len(labels))]
        for name in names[names != majority].tolist():
            members = np.flatnonzero(labels == name)
            clusters = self._rank(self._cluster(name, members, grey))
            wanted = max(0, round(self.ratio * np.sum(~minor)) - len(members))
            sources.append(self._draw(clusters, wanted, random))
            copies = np.bincount(sources[-1], minlength=len(labels))
            self.clusters_ += [
                replace(cluster, copies=int(copies[list(cluster.members)].sum()))
                for cluster in clusters
            ]
        self.sample_indices_ = np.concatenate(sources)
        self._turns = random.uniform(-1, 1, len(self.sample_indices_) - len(labels))
        return self

    def _check(self, images: Images, **per_image: NDArray[Any]) -> None:
        if images.ndim not in (3, 4) or not images.size or images.dtype.kind not in "uif":
            raise InputError(
                f"X is {images.dtype} of shape {images.shape}; CADA takes numeric images of one "
                "size, (n, height, width) or (n, height, width, channels)"
            )
        for name, values in per_image.items():
            if values.shape != (len(images),):
                raise InputError(
                    f"{name} has shape {values.shape}; give one value for each of the "
                    f"{len(images)} images"
                )
        if not (0 <= self.spread <= 1 and 0 <= self.count_weight <= 1 and self.ratio > 0):
            raise InputError("spread and count_weight must lie from 0 to 1, and ratio above 0")

    def _cluster(self, label: Any, members: Ints, images: Images) -> list[Cluster]:
        exemplars = members[find_exemplars(self.embed(images[members]), self.random_state)]
        # A frame that was tested only once can be missed only once.
        hard = self.misses_ >= self.tests_.clip(1, _REPEATEDLY)
        clusters = []
        for exemplar in np.unique(exemplars):
            inside = members[exemplars == exemplar]
            inside = inside[np.argsort(inside != exemplar, kind="stable")]
            misses, hard_members = int(self.misses_[inside].sum()), int(hard[inside].sum())
            clusters.append(Cluster(label, tuple(inside.tolist()), misses, hard_members))
        return clusters

    def _rank(self, clusters: list[Cluster]) -> list[Cluster]:
        """Give priorities by the weighted mix that the paper's section 8 proposes."""
        total = sum(len(cluster.members) for cluster in clusters)
        hard = sum(cluster.hard for cluster in clusters)
        most = max(cluster.misses for cluster in clusters)
        ranked = []
        for cluster in clusters:
            size = len(cluster.members)
            if hard in (0, total):
                priority = size / total
                reason = f"{'every' if hard else 'no'} frame of the class was missed repeatedly, "
                reason += "so clusters count by their size"
            else:
                priority = self.count_weight * cluster.misses / most if cluster.hard else 0
                priority += (1 - self.count_weight) * cluster.hard / size
                reason = f"{cluster.hard} of {size} missed repeatedly; misses: {cluster.misses}"
            ranked.append(replace(cluster, priority=priority, reason=reason))
        return sorted(ranked, key=lambda cluster: -cluster.priority)

    def _draw(self, clusters: list[Cluster], wanted: int, random: np.random.Generator) -> Ints:
        """The originals of `wanted` copies. Systematic sampling gives each its fair share."""
        members = np.concatenate([cluster.members for cluster in clusters])
        sizes = [len(cluster.members) for cluster in clusters]
        focus = np.repeat(np.divide([cluster.priority for cluster in clusters], sizes), sizes)
        shares = (1 - self.spread) * focus / focus.sum() + self.spread / len(members)
        marks = (np.arange(wanted) + random.random()) / max(wanted, 1)
        picked = np.searchsorted(np.cumsum(shares), marks).clip(max=len(members) - 1)
        return np.asarray(members[picked])
