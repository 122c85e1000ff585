"""How good scores are, with intervals that respect groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from natsort import natsorted
from pydantic import BaseModel, ConfigDict

from meltwatch_training import intervals
from meltwatch_training.arrays import Ints, Mask, Names, Reals

_RESAMPLES = 300


class Record(BaseModel):
    """Frozen data that is stored or printed as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Estimate(Record):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of_ranking(cls, value: float, draws: Reals, cases: float) -> Self:
        """Average precision or AUC, from bootstrap `draws` and the effective number of cases.

        A bootstrap cannot draw a mistake that the frames do not hold, so it gives 1 to 1 for
        eight plain defects. It is joined with a binomial interval, as Boyd, Eng and Page (2013)
        use for average precision; no AUC varies more than that (Birnbaum and Klose, 1957).
        """
        ends = *np.quantile(draws, intervals.TAILS), *intervals.binomial(value, cases)
        return cls(value=value, low=min(ends), high=max(ends))

    @classmethod
    def of_lead(cls, value: float, draws: Reals, cases: float) -> Self:
        """The difference of two ranking figures on the same frames, from its bootstrap `draws`.

        A quarter of a case won and a quarter lost join each draw (Perks's prior), so that a few
        cases which happen to agree never give certainty.
        """
        shapes = np.array([cases, 0.25, 0.25])[:, None, None]
        seen, won, lost = np.random.default_rng(0).gamma(shapes, size=(3, 20, len(draws)))
        mixed = (seen * draws + won - lost) / (seen + won + lost)
        ends = value, *np.quantile(draws, intervals.TAILS), *np.quantile(mixed, intervals.TAILS)
        return cls(value=value, low=min(ends), high=max(ends))

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


class Rate(Estimate):
    """`count` of `total` frames."""

    count: int
    total: int

    @classmethod
    def of(cls, hits: Mask, groups: Ints, score: Reals | None = None) -> Self | None:
        """The share of hits, or None of no frames. For false alarms, give the frames' `score`."""
        if not len(hits):
            return None
        share, (low, high) = float(hits.mean()), intervals.of_rate(hits, groups, score)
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
            # Good frames' scores show how they bunch, but any episode may be missed whole.
            score = None if defect[among].any() else self.score[among]
            return Rate.of(hits[among], group_of[among], score)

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
            precision=Rate.of(defect[flagged], group_of[flagged]),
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

    def effective_cases(self) -> float:
        return intervals.effective_cases(self.score, self.defect, self.groups)

    def _ranking_figures(self) -> tuple[Estimate | None, Estimate | None]:
        if self.defect.all() or not self.defect.any():
            return None, None
        ranking = Ranking(self.score, self.defect)
        values = ranking.summary()
        draws = [ranking.summary(weights) for weights in resample_groups(self.groups, self.defect)]
        cases = self.effective_cases()
        first, second = (
            Estimate.of_ranking(value, drawn, cases)
            for value, drawn in zip(values, np.transpose(draws), strict=True)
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
