"""The matrix normal distribution: one covariance between rows, and one between columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from meltwatch_training.arrays import Images, Reals

_MOST_ROUNDS = 12
_CONVERGED = 1e-2


@dataclass(frozen=True)
class MatrixNormal:
    """For n×m frames, `rows` is U (n×n) and `columns` is V (m×m).

    With stacked columns the covariance is V⊗U, and the normaliser is det(U)^(m/2)·det(V)^(n/2).
    The appendix of Rafajlowicz (2018) has both the other way round.
    """

    mean: Reals
    rows: Reals
    columns: Reals

    @classmethod
    def fit(cls, images: Images, shrinkage: float, towards: Self | None = None) -> Self:
        """Estimate U and V by the flip-flop iteration.

        Each is shrunk by the given share towards its counterpart in `towards`, or else towards a
        multiple of the identity.
        """
        mean = images.mean(axis=0, dtype=np.float64)
        residuals = (images - mean).astype(np.float32)
        mirrored = np.ascontiguousarray(residuals.transpose(0, 2, 1))
        columns = towards.columns if towards else np.eye(images.shape[2])
        for _ in range(_MOST_ROUNDS):
            rows = _covariance(mirrored, columns, shrinkage, towards.rows if towards else None)
            target, before = towards.columns if towards else None, columns
            columns = _covariance(residuals, rows, shrinkage, target)
            if np.linalg.norm(columns - before) < _CONVERGED * np.linalg.norm(before):
                break
        return cls(mean, rows, columns)

    @property
    def log_normaliser(self) -> float:
        n, m = self.mean.shape
        determinants = m * np.linalg.slogdet(self.rows)[1] + n * np.linalg.slogdet(self.columns)[1]
        return float(n * m * np.log(2 * np.pi) + determinants) / 2

    def whiten(self, images: Images) -> Reals:
        """Residuals that are independent and of unit variance, each still in its own place."""
        return np.asarray(
            inverse_root(self.rows) @ (images - self.mean) @ inverse_root(self.columns)
        )

    def log_density(self, images: Images) -> Reals:
        return np.asarray(-np.sum(self.whiten(images) ** 2, axis=(1, 2)) / 2 - self.log_normaliser)


def inverse_root(covariance: Reals) -> Reals:
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes / np.sqrt(variances) @ axes.T)


def _covariance(residuals: Reals, other: Reals, shrinkage: float, target: Reals | None) -> Reals:
    """The covariance along the last axis, given that along the middle one."""
    white = (inverse_root(other).astype(np.float32) @ residuals).reshape(-1, residuals.shape[2])
    estimate = (white.T @ white).astype(np.float64) / len(white)
    if target is None:
        target = np.eye(len(estimate)) * (np.trace(estimate) / len(estimate) or 1.0)
    return np.asarray((1 - shrinkage) * estimate + shrinkage * target)
