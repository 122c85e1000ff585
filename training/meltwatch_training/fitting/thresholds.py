"""Thresholds from out-of-fold scores, by order statistics.

A new good frame outscores the k-th highest of n others with probability k / (n + 1), whatever
their distribution. The same holds for a new defect and the k-th lowest.
"""

import numpy as np

from meltwatch_training.arrays import Reals

_CLEARANCE = 1e-3
"""Keeps a threshold off tied scores, relative to their distance from 0 and 1."""
_MOST_OUTLIERS = 3
_OUTLIER_CHANCE = 0.002


def count_outliers(margins: Reals) -> int:
    """How many good frames, of a few, lie too far beyond all the others to set a threshold."""
    middle, high = np.quantile(margins, [0.5, 0.9])
    # As if the share of frames went on falling as it does from a half to a tenth.
    fence = high + (high - middle) * np.log(0.1 * len(margins) / _OUTLIER_CHANCE) / np.log(5)
    beyond = int(np.sum(margins > fence))
    return beyond if beyond <= _MOST_OUTLIERS else 0


def top(good: Reals, rate: float, outliers: int) -> float:
    """The value that `rate` of new good frames are expected to exceed, or the highest there is."""
    return float(np.sort(good)[-max(outliers + 1, int(rate * (len(good) + 1)))])


def for_false_alarms(good: Reals, rate: float, outliers: int = 0) -> float:
    """The lowest threshold expected to flag at most `rate` of new good frames.

    With too few frames for that rate, it lies just above all but the `outliers`.
    """
    score = top(good, rate, outliers)
    return score + _clearance(score)


def for_recall(defects: Reals, recall: float) -> float:
    """The highest threshold expected to catch at least `recall` of new defects.

    With too few defects for that recall, it lies just below all of them.
    """
    rank = max(1, int((1 - recall) * (len(defects) + 1) + 1e-9))
    score = float(np.sort(defects)[rank - 1])
    return score - _clearance(score)


def expected_rate(good: Reals, threshold: float) -> float:
    """The share of new good frames expected at or above `threshold`; never a promise of none."""
    return float(np.sum(good >= threshold) + 1) / (len(good) + 1)


def _clearance(score: float) -> float:
    return max(_CLEARANCE * min(score, abs(1 - score)), 1e-6 * score, 1e-12)
