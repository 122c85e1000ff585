"""Calibration and thresholds, all from out-of-fold readings at the natural class mix."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_training.arrays import Ints, Reals
from meltwatch_training.evaluation import answers
from meltwatch_training.figures import Rate, ScoredFrames
from meltwatch_training.fitting import thresholds
from meltwatch_training.fitting.calibration import Calibration
from meltwatch_training.fitting.sequences import later_novelty, spacing_s
from meltwatch_training.fitting.validation import OutOfFold, Validation
from meltwatch_training.settings import DEFAULT_FALSE_ALARM_RATE

NOVELTY_RATE = 0.005
_CURVE_POINTS = 40
_EVERY = 3
_PLAIN_NOVELTY = 3


@dataclass(frozen=True)
class OperatingPoint:
    calibration: Calibration
    threshold: float
    novelty_threshold: float
    indices: Ints
    """The representative frames that were validated."""
    scored: ScoredFrames
    outliers: Ints
    """The good frames that scored too high to be believed, and do not bear on the threshold."""
    ranks_novelty: bool

    @classmethod
    def choose(cls, validation: Validation, result: OutOfFold) -> Self:
        dataset, settings = validation.dataset, validation.settings
        fair = dataset.representative[result.indices]
        indices, margin = result.indices[fair], result.margin[fair]
        defect = validation.labels[indices] > 0
        groups = validation.grouping.names[indices]
        novelty = result.novelty[fair][~defect]
        if len(dataset.classes) == 1:
            # Later frames are taken to be this much more unusual than those held out.
            images = validation.survey.images[result.recipe.side]
            learned = [
                scorer.read(images, validation.frames(fold)[::_EVERY]).novelty
                for fold, (_, scorer) in enumerate(result.scorers)
            ]
            allowance = later_novelty(novelty, np.concatenate(learned), spacing_s(dataset, indices))
            middle, outliers = float(np.median(margin)), thresholds.count_outliers(novelty)
            margin, novelty = margin + np.log(allowance), novelty * allowance
            calibration = Calibration.to_rank(middle, thresholds.top(margin, 0.01, outliers))
        else:
            calibration = Calibration.to_probability(margin, defect, groups)
            outliers = thresholds.count_outliers(margin[~defect])
        score = calibration(margin)
        if settings.min_recall is None:
            rate = settings.false_alarm_rate or DEFAULT_FALSE_ALARM_RATE
            threshold = thresholds.for_false_alarms(score[~defect], rate, outliers)
        elif defect.any():
            threshold = thresholds.for_recall(score[defect], settings.min_recall)
        else:
            raise InputError(
                "--min-recall needs defect frames to validate on, in at least two groups; "
                "add some, or use --false-alarm-rate"
            )
        names = np.array(dataset.classes)
        kinds = np.array(answers(dataset.classes))[result.kind[fair]]
        return cls(
            calibration,
            min(threshold, 1.0),
            thresholds.for_false_alarms(novelty, NOVELTY_RATE, thresholds.count_outliers(novelty)),
            indices,
            ScoredFrames(names[validation.labels[indices]], defect, groups, score, kinds),
            indices[~defect][np.argsort(-margin[~defect])[:outliers]],
            len(dataset.classes) == 1,
        )

    @property
    def good_scores(self) -> Reals:
        return self.scored.score[~self.scored.defect]

    @property
    def false_alarm_rate(self) -> float:
        return thresholds.expected_rate(self.good_scores, self.threshold)

    @property
    def plain_score(self) -> float | None:
        """The median score of the defects, if most of them are single frames. Each group with
        defects counts once.

        A novelty model knows none, and takes a frame far beyond its novelty threshold for one.
        """
        defects = self.scored.only(self.scored.defect)
        if not len(defects.score):
            far = np.log([_PLAIN_NOVELTY * self.novelty_threshold])
            return float(self.calibration(far)[0]) if self.ranks_novelty else None
        edges = np.flatnonzero(np.diff(self.scored.defect, prepend=False, append=False))
        if np.median(edges[1::2] - edges[::2]) > 1:
            return None
        _, group_of, counts = np.unique(defects.groups, return_inverse=True, return_counts=True)
        weights = 1 / counts[group_of]
        return float(np.quantile(defects.score, 0.5, weights=weights, method="inverted_cdf"))

    @property
    def rate_interval(self) -> tuple[float, float]:
        """The 95% interval of `false_alarm_rate`."""
        good = self.scored.only(~self.scored.defect)
        groups = np.unique(good.groups, return_inverse=True)[1]
        rate = Rate.of(good.score >= self.threshold, groups, good.score)
        assert rate is not None
        return rate.low, rate.high

    def false_alarm_curve(self) -> tuple[tuple[float, float], ...]:
        """The expected rate at other thresholds, densest among the highest scores."""
        good = self.good_scores
        ranks = np.geomspace(1, len(good), _CURVE_POINTS - 1).round().astype(int)
        levels = np.unique([*np.sort(good)[-ranks], self.threshold]).tolist()
        return tuple((level, thresholds.expected_rate(good, level)) for level in levels)
