"""A kernel support vector machine on small, aligned pictures: the learner for melt pools."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from meltwatch_models.frames import Floats
from meltwatch_training.arrays import Images, Ints, Reals
from meltwatch_training.export.graph import Graph
from meltwatch_training.learners.alignment import Alignment
from meltwatch_training.learners.learner import ABSENT, Evidence, Lesson
from meltwatch_training.learners.subspace import Subspace, principal_axes

_COMPONENTS = 48
_GAMMA = 0.6
"""The kernel is exp(-gamma · distance²), in units of the good frames' own spread."""
_LOGIT_SCALE = 4
_FAR = -40.0
"""Past this the kernel is nothing, and still no denormal number, which processors handle slowly."""


def make(lesson: Lesson) -> "Svm":
    return Svm()


class Svm:
    rotates = False

    def fit(self, images: Images, labels: Ints, classes: int, seed: int) -> "FittedSvm":
        alignment = Alignment.fit(images[labels == 0])
        pixels = alignment(images)
        pixels -= (mean := pixels[labels == 0].mean(axis=0))
        kernel = KernelVote.fit(pixels, labels, classes) if labels.any() else None
        return FittedSvm(alignment, mean, Subspace.fit(pixels[labels == 0]), kernel, classes)


@dataclass(frozen=True)
class KernelVote:
    """One machine for each kind of defect against the good frames, with classes weighed alike."""

    axes: Floats
    vectors: Floats
    weights: Reals  # (vectors, classes)
    offsets: Reals

    @classmethod
    def fit(cls, pixels: Floats, labels: Ints, classes: int) -> Self:
        axes = principal_axes(pixels, _COMPONENTS)
        spread = float((pixels[labels == 0] @ axes).var(axis=0).sum())
        axes = axes * np.float32(np.sqrt(_GAMMA / max(spread, 1e-6)))
        # A balancer's exact repeats become weights, so that each is one support vector at most.
        _, first, repeats = np.unique(
            np.c_[pixels, labels.astype(np.float32)], axis=0, return_index=True, return_counts=True
        )
        points, labels = pixels[first] @ axes, labels[first]
        balanced = repeats * repeats[labels == 0].sum() / np.bincount(labels, repeats)[labels]
        weights, offsets = np.zeros((len(points), classes)), np.full(classes, ABSENT)
        offsets[0] = 0
        for kind in np.unique(labels[labels > 0]):
            pair = np.flatnonzero((labels == kind) | (labels == 0))
            machine = SVC(gamma=1).fit(points[pair], labels[pair] > 0, balanced[pair])
            weights[pair[machine.support_], kind] = _LOGIT_SCALE * machine.dual_coef_[0]
            offsets[kind] = _LOGIT_SCALE * machine.intercept_[0]
        used = weights.any(axis=1)
        return cls(axes, points[used], weights[used], offsets)

    def __call__(self, pixels: Floats) -> Reals:
        nearness = rbf_kernel(pixels @ self.axes, self.vectors, gamma=1)
        return np.asarray(nearness @ self.weights + self.offsets)

    def write(self, graph: Graph, pixels: str) -> str:
        point = graph.op("MatMul", pixels, self.axes)
        own = graph.op("MatMul", graph.op("Mul", point, point), np.ones((self.axes.shape[1], 1)))
        closeness = graph.op("Gemm", point, 2 * self.vectors.T, -np.sum(self.vectors**2, axis=1))
        nearness = graph.op("Exp", graph.op("Max", graph.op("Sub", closeness, own), _FAR))
        return graph.op("Gemm", nearness, self.weights, self.offsets)


@dataclass(frozen=True)
class FittedSvm:
    alignment: Alignment
    mean: Floats
    subspace: Subspace
    kernel: KernelVote | None
    classes: int
    scales_embedding = True

    def predict(self, images: Images) -> Evidence:
        pixels = self.alignment(images) - self.mean
        logits = self.kernel(pixels) if self.kernel else np.zeros((len(images), self.classes))
        return Evidence(logits.astype(np.float32), self.subspace(pixels))

    def write(self, graph: Graph, image: str) -> tuple[str, str]:
        pixels = graph.op("Sub", self.alignment.write(graph, image), self.mean)
        embedding = self.subspace.write(graph, pixels)
        if self.kernel:
            return self.kernel.write(graph, pixels), embedding
        nothing = np.zeros((len(self.subspace.scales), self.classes))
        return graph.op("MatMul", embedding, nothing), embedding
