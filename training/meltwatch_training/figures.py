"""How good scores are, with intervals that respect groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from natsort import natsorted
from pydantic import BaseModel, ConfigDict
from scipy.special import betaincinv

from meltwatch_training.arrays import Ints, Mask, Names, Reals

_TAILS = (0.025, 0.975)
_RESAMPLES = 300


class Record(BaseModel):
    """Frozen data that is stored or printed as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Estimate(Record):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


class Rate(Estimate):
    """`count` of `total` frames."""

    count: int
    total: int

    @classmethod
    def of(cls, hits: Mask, groups: Ints) -> Self | None:
        """The share of hits, or None of no frames.

        The interval is Clopper and Pearson's on the effective number of frames (Korn and
        Graubard, 1998), which shrinks when hits bunch in a few groups.
        """
        if not len(hits):
            return None
        share, effective = float(hits.mean()), float(len(hits))
        sizes = np.bincount(groups)
        count = np.count_nonzero(sizes)
        if 0 < share < 1 and count > 1:
            excess = np.bincount(groups, hits) - share * sizes
            variance = count / (count - 1) * np.sum(excess**2) / len(hits) ** 2
            effective = min(effective, share * (1 - share) / max(variance, 1e-18))
        elif share in (0, 1):
            # All alike says nothing about bunching: assume a moderate correlation within groups.
            effective /= 1 + 0.1 * (np.sum(sizes**2) / len(hits) - 1)
        hit, rest = share * effective, (1 - share) * effective
        low = betaincinv(hit, rest + 1, _TAILS[0]) if hit else 0
        high = betaincinv(hit + 1, rest, _TAILS[1]) if rest else 1
        return cls(value=share, low=low, high=high, count=int(hits.sum()), total=len(hits))

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%}), {self.count} of {self.total}"


class GroupResult(Record):
    name: str
    good: int
    false_alarms: int
    defects: int
    caught: int


class Figures(Record):
    """Results at one threshold. A figure that the frames cannot support is None."""

    recall: Rate | None
    false_alarm_rate: Rate | None
    precision: Rate | None
    average_precision: Estimate | None
    auc: Estimate | None
    brier: float
    recall_by_kind: dict[str, Rate]
    confusion: dict[str, dict[str, Rate]]
    """True class, then the class that the model gave."""
    groups: list[GroupResult]


@dataclass(frozen=True)
class ScoredFrames:
    """Frames that a model has not learned from, with the truth and the model's answers."""

    truth: Names
    defect: Mask
    groups: Names
    score: Reals
    kind: Names
    """The class that the model gives a frame if it flags it."""

    def only(self, which: Mask) -> Self:
        return type(self)(**{name: values[which] for name, values in vars(self).items()})

    def figures(self, threshold: float, classes: Sequence[str]) -> Figures:
        """The results at `threshold`, for a model that can answer with `classes`, good first."""
        flagged, defect = self.score >= threshold, self.defect
        names, group_of = np.unique(self.groups, return_inverse=True)

        def rate(hits: Mask, among: Mask) -> Rate | None:
            return Rate.of(hits[among], group_of[among])

        answer = np.where(flagged, self.kind, classes[0])
        true_classes = [*np.unique(self.truth[~defect]), *np.unique(self.truth[defect])]
        tallies = [
            np.bincount(group_of, each).astype(int).tolist()
            for each in (~defect, flagged & ~defect, defect, flagged & defect)
        ]
        groups = [
            GroupResult(name=name, good=good, false_alarms=false, defects=defects, caught=caught)
            for name, good, false, defects, caught in zip(names.tolist(), *tallies, strict=True)
        ]
        average_precision, auc = self._ranking_figures()
        return Figures(
            recall=rate(flagged, defect),
            false_alarm_rate=rate(flagged, ~defect),
            precision=rate(defect, flagged),
            average_precision=average_precision,
            auc=auc,
            brier=float(np.mean((self.score - defect) ** 2)),
            recall_by_kind={
                str(kind): found
                for kind in np.unique(self.truth[defect])
                if (found := rate(flagged, self.truth == kind))
            },
            confusion={
                str(true): {
                    given: found
                    for given in classes
                    if (found := rate(answer == given, self.truth == true))
                }
                for true in true_classes
            },
            groups=natsorted(groups, key=lambda group: group.name),
        )

    def _ranking_figures(self) -> tuple[Estimate | None, Estimate | None]:
        if self.defect.all() or not self.defect.any():
            return None, None
        ranking = Ranking(self.score, self.defect)
        values = ranking.summary()
        draws = [ranking.summary(weights) for weights in resample_groups(self.groups, self.defect)]
        # One group gives nothing to resample, so nothing is known about another.
        bounds = np.quantile(draws, _TAILS, axis=0).T if len(set(self.groups)) > 1 else [(0, 1)] * 2
        first, second = (
            Estimate(value=value, low=min(low, value), high=max(high, value))
            for value, (low, high) in zip(values, bounds, strict=True)
        )
        return first, second


def resample_groups(groups: Names, defect: Mask) -> Iterator[Reals]:
    """Frame weights of bootstrap draws of whole groups, each with both classes in it."""
    names, group_of = np.unique(groups, return_inverse=True)
    random = np.random.default_rng(0)
    for _ in range(_RESAMPLES):
        drawn = np.bincount(random.integers(len(names), size=len(names)), minlength=len(names))
        weights = drawn[group_of].astype(np.float64)
        if weights[defect].any() and weights[~defect].any():
            yield weights


class Ranking:
    """Scores sorted once, so that hundreds of reweightings are cheap."""

    def __init__(self, score: Reals, defect: Mask) -> None:
        _, self._level = np.unique(-score, return_inverse=True)
        self._defect = defect

    def counts(self, weights: Reals | float = 1.0) -> tuple[Reals, Reals]:
        """The defects and the good frames flagged, as the threshold falls past each score."""
        return (
            np.cumsum(np.bincount(self._level, weights * self._defect), dtype=np.float64),
            np.cumsum(np.bincount(self._level, weights * ~self._defect), dtype=np.float64),
        )

    def curve(self, weights: Reals | float = 1.0) -> tuple[Reals, Reals]:
        """Recall and precision at each score, highest first."""
        caught, false = self.counts(weights)
        return caught / caught[-1], caught / np.maximum(caught + false, 1e-12)

    def summary(self, weights: Reals | float = 1.0) -> tuple[float, float]:
        """Average precision, and the area under the ROC curve."""
        recall, precision = self.curve(weights)
        false = self.counts(weights)[1]
        auc = np.trapezoid(np.r_[0, recall], np.r_[0, false / false[-1]])
        return float(np.diff(recall, prepend=0) @ precision), float(auc)
