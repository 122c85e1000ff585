"""From a learner's margin to a score that means something."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from meltwatch_training.arrays import Mask, Names, Reals

_LEAST_RANK_SPREAD = 0.4
"""Or the scores of a very steady process would all round to 1 just above the threshold."""
_LONGEST_EPISODE = 2
"""A group counts for at most this many times the defects of a usual group with defects."""


@dataclass(frozen=True)
class Calibration:
    """score = sigmoid(slope · margin + offset). The slope is positive, so the order is kept."""

    slope: float
    offset: float

    @classmethod
    def to_probability(cls, margins: Reals, defect: Mask, groups: Names) -> Self:
        """Platt's scaling, fitted on out-of-fold margins at the natural class mix.

        One freak episode, such as a whole bad layer, is trimmed: it says little about the others.
        """
        weights = np.ones(len(defect))
        if defect.any():
            _, group_of, counts = np.unique(groups[defect], return_inverse=True, return_counts=True)
            weights[defect] = np.minimum(1, _LONGEST_EPISODE * np.median(counts) / counts[group_of])
        centre, spread = float(margins.mean()), float(margins.std()) + 1e-6
        standard = (margins.astype(np.float64) - centre) / spread
        # Platt's softened targets keep a handful of well separated defects from giving certainty.
        targets = np.where(defect, 1 - 1 / (defect.sum() + 2), 1 / ((~defect).sum() + 2))

        def loss(parameters: Reals) -> float:
            logits = np.exp(parameters[0]) * standard + parameters[1]
            misfit = np.sum(weights * (np.logaddexp(0, logits) - targets * logits))
            return float(misfit + parameters[0] ** 2 / 2)

        log_slope, offset = minimize(loss, [0, -2], bounds=[(-3, 4), (-50, 50)]).x
        slope = float(np.exp(log_slope)) / spread
        return cls(slope, float(offset) - slope * centre)

    @classmethod
    def to_rank(cls, middle: float, top: float) -> Self:
        """A smooth rank among good frames: 0.5 at their median, and 0.99 at their top hundredth."""
        slope = float(np.log(99) / max(top - middle, _LEAST_RANK_SPREAD))
        return cls(slope, -slope * middle)

    def __call__(self, margins: Reals) -> Reals:
        return np.asarray(expit(self.slope * margins.astype(np.float64) + self.offset))
