"""The few directions in which good frames vary, and what a frame has beyond them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from meltwatch_models.frames import Floats
from meltwatch_training.export.graph import Graph

_COMPONENTS = 16
_FRAMES_PER_COMPONENT = 4
"""With fewer, the components would explain the training frames and no others."""
_RESIDUAL_SHARE = 0.25
_LEAST_DISTANCE = 1e-3


def principal_axes(centred: Floats, most: int) -> Floats:
    """(pixels, at most `most`): the directions of the largest variance."""
    count = max(1, min(most, *centred.shape))
    return np.asarray(randomized_svd(centred, count, n_iter=3, random_state=0)[2].T, np.float32)


@dataclass(frozen=True)
class Subspace:
    """Gives an embedding whose length is a novelty: about 1 for a usual good frame.

    The components keep their own sizes. Whitening them would let faint ripples outweigh a pool
    that is plainly too small or too round.
    """

    axes: Floats
    scales: Floats

    @classmethod
    def fit(cls, good: Floats) -> Self:
        """Describe (n, pixels) good frames whose mean has been subtracted."""
        axes = principal_axes(good, min(_COMPONENTS, len(good) // _FRAMES_PER_COMPONENT))
        plain = cls(axes, np.ones(1, np.float32))(good)
        usual = np.median([np.linalg.norm(plain[:, :-1], axis=1), plain[:, -1]], axis=1)
        within, beyond = np.sqrt([1 - _RESIDUAL_SHARE, _RESIDUAL_SHARE]) / usual.clip(
            _LEAST_DISTANCE
        )
        return cls(axes, np.array([within] * axes.shape[1] + [beyond], np.float32))

    def __call__(self, centred: Floats) -> Floats:
        within = centred @ self.axes
        beyond = np.linalg.norm(centred - within @ self.axes.T, axis=1, keepdims=True)
        return np.asarray(np.hstack([within, beyond]) * self.scales, np.float32)

    def write(self, graph: Graph, centred: str) -> str:
        within = graph.op("MatMul", centred, self.axes)
        rest = graph.op("Gemm", within, -self.axes.T, centred)
        squares = graph.op("MatMul", graph.op("Mul", rest, rest), np.ones((len(self.axes), 1)))
        both = graph.op("Concat", within, graph.op("Sqrt", squares), axis=1)
        return graph.op("Mul", both, self.scales)
