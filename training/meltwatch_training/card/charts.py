"""The numbers behind a card's charts, on a square from 0 to 1."""

from dataclasses import dataclass

import numpy as np

from meltwatch_training.arrays import Reals
from meltwatch_training.figures import Estimate, Ranking, Rate, ScoredFrames, resample_groups

_RECALLS = np.linspace(0, 1, 201)
_SCORE_EDGES = (0, 0.01, 0.1, 0.5, 0.9, 1)


@dataclass(frozen=True)
class Curve:
    """Precision against recall, and the outline of its 95% band."""

    line: list[tuple[float, float]]
    band: list[tuple[float, float]]
    chance: float


def precision_recall(scored: ScoredFrames) -> Curve:
    ranking = Ranking(scored.score, scored.defect)

    def precisions(weights: Reals | float) -> Reals:
        recall, precision = ranking.curve(weights)
        return precision[np.searchsorted(recall, np.maximum(_RECALLS - 1e-9, 1e-9))]

    draws = [precisions(weights) for weights in resample_groups(scored.groups, scored.defect)]
    cases = scored.effective_cases()
    points = [
        (recall, Estimate.of_ranking(value, drawn, cases))
        for recall, value, drawn in zip(
            _RECALLS.tolist(), precisions(1.0), np.transpose(draws), strict=True
        )
    ]
    line = [(recall, precision.value) for recall, precision in points]
    low = [(recall, precision.low) for recall, precision in points]
    high = [(recall, precision.high) for recall, precision in points]
    return Curve(line, low + high[::-1], float(scored.defect.mean()))


def reliability(scored: ScoredFrames) -> list[tuple[float, float, float, Rate]]:
    """For each range of scores: its ends, the mean score, and the share that were defects."""
    bins = np.digitize(scored.score, _SCORE_EDGES[1:-1])
    rows = []
    for number in np.unique(bins):
        inside = scored.only(bins == number)
        if share := Rate.of(inside.defect, np.unique(inside.groups, return_inverse=True)[1]):
            low, high = _SCORE_EDGES[number : number + 2]
            rows.append((low, high, float(inside.score.mean()), share))
    return rows
