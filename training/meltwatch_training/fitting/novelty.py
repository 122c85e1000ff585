"""Novelty: how far a frame's embedding lies from those of good frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.covariance import oas

from meltwatch_models.frames import Floats
from meltwatch_training.export.graph import Graph

_RIDGE = 1e-3


@dataclass(frozen=True)
class Novelty:
    """A Mahalanobis distance, scaled so that the typical good training frame has 1."""

    centre: Floats
    whitening: Floats

    @classmethod
    def fit(cls, good: Floats) -> Self:
        """Describe the (n, channels) embeddings of good frames."""
        centre, channels = good.mean(axis=0), good.shape[1]
        covariance = oas(good.astype(np.float64))[0] if len(good) > 2 else np.eye(channels)
        variances, axes = np.linalg.eigh(covariance)
        whitening = axes / np.sqrt(variances + _RIDGE * variances.mean() + 1e-8)
        typical = np.median(np.linalg.norm((good - centre) @ whitening, axis=1))
        return cls(centre, (whitening / max(typical, 1.0)).astype(np.float32))

    @classmethod
    def plain(cls, channels: int) -> Self:
        """The length of an embedding that its learner has scaled."""
        return cls(np.zeros(channels, np.float32), np.eye(channels, dtype=np.float32))

    def __call__(self, embedding: Floats) -> Floats:
        return np.asarray(np.linalg.norm((embedding - self.centre) @ self.whitening, axis=1))

    def write(self, graph: Graph, embedding: str) -> str:
        white = graph.op("MatMul", graph.op("Sub", embedding, self.centre), self.whitening)
        return graph.op("ReduceL2", white, [1], keepdims=0)
