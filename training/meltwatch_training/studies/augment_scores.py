"""The augmentation study's measures: six metrics, effects, and the shift's bearing on F1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import t as student
from sklearn import metrics

from meltwatch_training.arrays import Ints
from meltwatch_training.figures import Estimate
from meltwatch_training.settings import TrainSettings
from meltwatch_training.studies.augment_plan import Pipeline
from meltwatch_training.studies.tasks import Arrays

METRICS = ("f1", "precision", "recall", "jaccard", "kappa", "mcc")
SHIFTS = ("shift_third_last", "shift_second_last", "shift_last")


def six_metrics(truth: Ints, flagged: Ints) -> dict[str, float | None]:
    """The first four are weighted by class size. The last two need both classes."""
    weighted = {"average": "weighted", "zero_division": 0}
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, flagged, **weighted)
    values = [f1, precision, recall, metrics.jaccard_score(truth, flagged, **weighted)]
    if len(set(truth)) == 2:
        values += [
            metrics.cohen_kappa_score(truth, flagged),
            metrics.matthews_corrcoef(truth, flagged),
        ]
    return dict.fromkeys(METRICS) | dict(zip(METRICS, map(float, values), strict=False))


@dataclass(frozen=True)
class PipelineScores:
    """One network trained with one pipeline."""

    settings: TrainSettings
    pipeline: Pipeline
    scores: dict[str, dict[str, float | None]]
    """By test set: the metrics, the share of defects caught, and the shifts."""

    @classmethod
    def of(cls, settings: TrainSettings, pipeline: Pipeline, result: Arrays) -> Self:
        scores = {}
        for name in (key.removesuffix(" truth") for key in result if key.endswith(" truth")):
            truth, flagged = result[f"{name} truth"], result[f"{name} flagged"]
            scores[name] = (
                six_metrics(truth, flagged)
                | {"defects_caught": float(flagged[truth > 0].mean())}
                | dict(zip(SHIFTS, result[f"{name} shift"].tolist(), strict=True))
            )
        return cls(settings, pipeline, scores)

    def score(self, test: str, *measures: str) -> float:
        """The mean of some measures on one test set."""
        return float(np.mean([self.scores[test][each] or 0 for each in measures]))


def pearson(points: Sequence[tuple[float, float]]) -> float | None:
    """None where there is no correlation to speak of: under three points, or no variation."""
    if len(points) < 3 or not np.ptp(points, axis=0).all():
        return None
    return float(np.corrcoef(np.transpose(points))[0, 1])


def difference(first: Sequence[float], second: Sequence[float]) -> Estimate | None:
    """The difference of two means, with Student's interval; None if either has too few values."""
    freedom = len(first) + len(second) - 2
    if not (first and second and freedom):
        return None
    variance = (len(first) * np.var(first) + len(second) * np.var(second)) / freedom
    reach = student.ppf(0.975, freedom) * np.sqrt(variance * (1 / len(first) + 1 / len(second)))
    value = float(np.mean(first) - np.mean(second))
    return Estimate(value=value, low=value - reach, high=value + reach)
