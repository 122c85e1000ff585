"""95% intervals that stay honest for few frames, for near-copies, and for perfect results.

Each is a binomial interval on the effective number of frames: how many independent ones would
tell as much. `groups` numbers each frame's group from 0.
"""

import numpy as np
from scipy.special import betaincinv, fdtri, ndtri, owens_t, stdtrit
from scipy.stats import rankdata

from meltwatch_training.arrays import Ints, Mask, Names, Reals

TAILS = (0.025, 0.975)
_LIKENESS_CONFIDENCE = 0.8
"""A few groups can look alike by chance, so their likeness is taken at this upper bound."""


def binomial(share: float, count: float) -> tuple[float, float]:
    """Clopper and Pearson's interval, for a `count` that need not be whole."""
    hit, rest = share * count, (1 - share) * count
    low = betaincinv(hit, rest + 1, TAILS[0]) if hit > 0 else 0
    high = betaincinv(hit + 1, rest, TAILS[1]) if rest > 0 else 1
    return float(low), float(high)


def of_rate(hits: Mask, groups: Ints, score: Reals | None) -> tuple[float, float]:
    """The interval of the share of hits.

    Few hits cannot show whether hits bunch in groups, but the `score` that they were cut from
    can. Without it, allow for groups not yet seen that hit or miss as a whole.
    """
    share = float(hits.mean())
    count = _effective_hits(hits, groups)
    if score is None:
        low, high = binomial(share, count)
        unseen = binomial(0, _effective(groups, 1))[1]
        return min(low, 1 - unseen), max(high, unseen)
    likeness = _likeness(score, groups)

    def bound(side: int) -> float:
        # As in a score interval, the bunching is that of the rate at the bound itself.
        rate = binomial(share, count)[side]
        for _ in range(4):
            bunched = _effective(groups, _likeness_of_hits(likeness, rate))
            rate = binomial(share, min(count, bunched))[side]
        return rate

    return bound(0), bound(1)


def effective_cases(score: Reals, defect: Mask, names: Names) -> float:
    """The effective number of frames of the scarcer class, which limits any ranking figure.

    A model tends to catch or miss an episode whole, so a group counts as one defect at most.
    """
    groups = np.unique(names, return_inverse=True)[1]
    sides = [_effective(groups[at], _likeness(score[at], groups[at])) for at in (defect, ~defect)]
    return min(*sides, len(set(groups[defect].tolist())))


def _effective(groups: Ints, likeness: float) -> float:
    """Kish's effective number, given the correlation of two frames of one group."""
    usual_size = np.sum(np.bincount(groups) ** 2) / len(groups)
    return float(len(groups) / (1 + likeness * (usual_size - 1)))


def _effective_hits(hits: Mask, groups: Ints) -> float:
    """Korn and Graubard's (1998) effective number, from how the groups' shares differ."""
    share, total, sizes = hits.mean(), len(hits), np.bincount(groups)
    count = np.count_nonzero(sizes)
    if count == 1:
        return 1
    excess = np.bincount(groups, hits) - share * sizes
    variance = count / (count - 1) * np.sum(excess**2) / total**2
    if variance == 0:
        return total
    few_groups = (stdtrit(total - 1, TAILS[1]) / stdtrit(count - 1, TAILS[1])) ** 2
    return float(np.clip(few_groups * share * (1 - share) / variance, _effective(groups, 1), total))


def _likeness(score: Reals, groups: Ints) -> float:
    """The intraclass correlation of the scores' normal ranks; 1 where they cannot show it."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    total, count = len(score), len(sizes)
    if count in (1, total) or np.ptp(score) == 0:
        return 1
    normal = ndtri((rankdata(score) - 0.5) / total)
    means = np.bincount(groups, normal) / sizes
    within = np.sum((normal - means[groups]) ** 2) / (total - count)
    between = sizes @ (means - normal.mean()) ** 2 / (count - 1)
    between /= fdtri(count - 1, total - count, 1 - _LIKENESS_CONFIDENCE)
    size = (total - sizes @ sizes / total) / (count - 1)
    return float(max(between - within, 0) / (between + (size - 1) * within))


def _likeness_of_hits(likeness: float, rate: float) -> float:
    """The correlation left when two normal scores are cut to hit or miss at this rate."""
    if not 0 < rate < 1:
        return likeness
    apart = 2 * owens_t(ndtri(rate), np.sqrt((1 - likeness) / (1 + likeness)))
    return float(1 - apart / (rate * (1 - rate)))
