"""The matrix normal (MND) classifier on raw frames (Rafajlowicz, 2018)."""

from dataclasses import dataclass

import numpy as np

from meltwatch_training.arrays import Images, Ints, Reals
from meltwatch_training.export.graph import Graph
from meltwatch_training.learners.learner import ABSENT, Evidence, Lesson
from meltwatch_training.learners.matrix_normal import MatrixNormal, inverse_root

_CELLS = 5
_ENERGY_FLOOR = 0.01


def make(lesson: Lesson) -> "Mnd":
    return Mnd()


@dataclass(frozen=True)
class Mnd:
    shrinkage: float = 0.5
    defect_shrinkage: float = 0.9
    """Defects are few, so their covariances lean on those of the good frames."""
    rotates = False

    def fit(self, images: Images, labels: Ints, classes: int, seed: int) -> "FittedMnd":
        good = MatrixNormal.fit(images[labels == 0], self.shrinkage)
        defects = [
            MatrixNormal.fit(images[labels == kind], self.defect_shrinkage, good)
            if kind in labels
            else None
            for kind in range(1, classes)
        ]
        return FittedMnd(good, defects)


@dataclass(frozen=True)
class FittedMnd:
    """A class's logit is its log-likelihood ratio to good, compressed, as it grows with the pixels.

    The embedding says where a frame departs from the good ones: the whitened residual's energy
    and mean in each cell of a coarse grid.
    """

    good: MatrixNormal
    defects: list[MatrixNormal | None]
    scales_embedding = False

    @property
    def _scale(self) -> float:
        return float(self.good.mean.size**-0.5)

    def predict(self, images: Images) -> Evidence:
        white = self.good.whiten(images)
        good = -np.sum(white**2, axis=(1, 2)) / 2 - self.good.log_normaliser
        logits = [np.zeros(len(images))] + [
            np.arcsinh((each.log_density(images) - good) * self._scale)
            if each
            else np.full(len(images), ABSENT)
            for each in self.defects
        ]
        down, across = (_cell_means(side) for side in images.shape[1:])
        cells = [np.log(down.T @ white**2 @ across + _ENERGY_FLOOR), down.T @ white @ across]
        embedding = np.hstack(cells).reshape(len(images), -1)
        return Evidence(np.stack(logits, axis=1, dtype=np.float32), embedding.astype(np.float32))

    def write(self, graph: Graph, image: str) -> tuple[str, str]:
        def whiten(normal: MatrixNormal) -> str:
            half = graph.op(
                "MatMul", inverse_root(normal.rows), graph.op("Sub", image, normal.mean)
            )
            return graph.op("MatMul", half, inverse_root(normal.columns))

        def in_cells(values: str) -> str:
            down, across = (_cell_means(side) for side in graph.size)
            return graph.op("MatMul", down.T, graph.op("MatMul", values, across))

        white = whiten(self.good)
        energy = graph.op("Mul", white, white)
        log_energy = graph.op("Log", graph.op("Add", in_cells(energy), _ENERGY_FLOOR))
        embedding = graph.op("Flatten", graph.op("Concat", log_energy, in_cells(white), axis=1))

        logits = [zero := graph.op("Mul", graph.op("Gather", embedding, [0], axis=1), 0.0)]
        for defect in self.defects:
            if defect is None:
                logits.append(graph.op("Add", zero, ABSENT))
                continue
            other = whiten(defect)
            # Subtracting before summing, and summing in two stages, keeps float32 precise.
            gap = graph.op("Sub", energy, graph.op("Mul", other, other))
            by_row = graph.op("Flatten", graph.op("ReduceSum", gap, [2]))
            offset = np.array([self.good.log_normaliser - defect.log_normaliser]) * self._scale
            ratio = graph.op(
                "Add", graph.op("Mul", graph.op("ReduceSum", by_row, [1]), self._scale / 2), offset
            )
            logits.append(graph.op("Asinh", ratio))
        return graph.op("Concat", *logits, axis=1), embedding


def _cell_means(side: int) -> Reals:
    """(side, cells): averages a row of pixels into a few cells."""
    members = np.eye(_CELLS)[np.arange(side) * _CELLS // side]
    return np.asarray(members / members.sum(axis=0))
