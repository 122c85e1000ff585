"""Ranking methods from a (blocks, methods) table of results, in which higher is better."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy.stats import friedmanchisquare, rankdata, studentized_range

from meltwatch_training.arrays import Reals

ALPHA = 0.05
_DIGITS = 9
"""Results that differ only by rounding are tied."""


@dataclass(frozen=True)
class Friedman:
    """Friedman's test on three or more methods, and Nemenyi's on their pairs (Demšar, 2006)."""

    ranks: Reals
    """Each method's mean rank: 1 is best."""
    p: float
    blocks: int

    @classmethod
    def of(cls, results: Reals) -> Self:
        ranks = rankdata(-results.round(_DIGITS), axis=1)
        p = friedmanchisquare(*ranks.T).pvalue if np.ptp(ranks) else 1
        return cls(ranks.mean(axis=0), float(p), len(results))

    @property
    def critical_difference(self) -> float:
        """Mean ranks further apart than this differ significantly."""
        return _critical_range(len(self.ranks)) * self._error

    def nemenyi_p(self, first: int, second: int) -> float:
        gap = abs(self.ranks[first] - self.ranks[second])
        return float(studentized_range.sf(gap / self._error, len(self.ranks), np.inf))

    def cliques(self) -> list[tuple[float, float]]:
        """The longest spans of mean rank within which no two methods differ significantly."""
        ranks = np.sort(self.ranks)
        reach = self.critical_difference if self.p < ALPHA else np.inf
        ends = np.searchsorted(ranks, ranks + reach, "right") - 1
        return [
            (float(ranks[start]), float(ranks[end]))
            for start, end in enumerate(ends)
            if end > start and (start == 0 or end > ends[start - 1])
        ]

    @property
    def _error(self) -> float:
        return float(np.sqrt(len(self.ranks) * (len(self.ranks) + 1) / (12 * self.blocks)))


@cache
def _critical_range(methods: int) -> float:
    return float(studentized_range.ppf(1 - ALPHA, methods, np.inf))


def pairwise_wins(results: Reals) -> Reals:
    """(methods, methods): how often the row beats the column, as a share. Ties count half."""
    rounded = results.round(_DIGITS)
    return np.asarray(np.sign(rounded[:, :, None] - rounded[:, None]).mean(axis=0) / 2 + 0.5)


def duels_won(wins: Reals) -> Reals:
    """Copeland's score: the rivals that a method mostly beats, and half of those that it ties."""
    return np.asarray((np.sign(wins - 0.5) + 1).sum(axis=1) / 2 - 0.5)
