"""95% intervals for the difference between two models on the same frames.

`change` is, for each frame, 1 where only the challenger flags it, -1 where only the active model
does, and else 0. `groups` numbers each frame's group from 0, without gaps.
"""

import numpy as np
from scipy.special import ndtr, stdtrit

from meltwatch_training.arrays import Ints, Reals
from meltwatch_training.intervals import TAILS

MIN_GROUPS = 5
"""Fewer would all favour one of two equal models too often, so they prove nothing."""

_DRAWS = 4000
_PRIOR = 0.25


def by_groups(change: Reals, groups: Ints) -> tuple[float, float]:
    """Each group counts as one observation, however many frames it has.

    This is for defects, whose frames come in episodes that are caught or missed as a whole.
    """
    sizes = np.bincount(groups)
    return _over_groups(change, groups, float(np.sum(sizes**2) / len(groups)), TAILS)


def by_frames(change: Reals, groups: Ints) -> tuple[float, float]:
    """For frames drawn at random: the wider of an interval over frames and one over groups."""
    values, counts = np.unique(change, return_counts=True)
    low, high = _bootstrap(values, np.ones(len(values)), counts.astype(np.float64), 1, TAILS)
    # A group not yet seen may hold a bunch of changes as large as the largest seen.
    bunch = max(1.0, float(np.abs(np.bincount(groups, change)).max()))
    bunched_low, bunched_high = _over_groups(change, groups, bunch, _wider_tails(groups.max() + 1))
    return min(low, bunched_low), max(high, bunched_high)


def _wider_tails(count: int) -> tuple[float, float]:
    """A bootstrap of few groups is too narrow; these tails give it the reach of Student's t."""
    freedom = max(count - 1, 1)
    tail = float(ndtr(np.sqrt((count + 1) / freedom) * stdtrit(freedom, TAILS[0])))
    return tail, 1 - tail


def _over_groups(
    change: Reals, groups: Ints, prior_size: float, tails: tuple[float, float]
) -> tuple[float, float]:
    sizes = np.bincount(groups).astype(np.float64)
    if len(sizes) < MIN_GROUPS:
        return -1.0, 1.0
    sums = np.bincount(groups, change).astype(np.float64)
    return _bootstrap(sums, sizes, np.ones(len(sizes)), prior_size, tails)


def _bootstrap(
    sums: Reals, sizes: Reals, counts: Reals, prior_size: float, tails: tuple[float, float]
) -> tuple[float, float]:
    """Rubin's Bayesian bootstrap over units, each of which occurs `counts` times.

    A quarter of a unit that is all gain and a quarter that is all loss are added (Perks's prior
    for a paired table), so that units which happen to agree never give certainty.
    """
    sums, sizes = np.r_[sums, prior_size, -prior_size], np.r_[sizes, prior_size, prior_size]
    shapes = np.r_[counts, _PRIOR, _PRIOR]
    weights = np.random.default_rng(0).gamma(shapes, size=(_DRAWS, len(shapes)))
    low, high = np.quantile((weights @ sums) / (weights @ sizes), tails)
    return float(low), float(high)
