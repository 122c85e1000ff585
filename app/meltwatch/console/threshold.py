"""What another threshold would have made of the frames already judged."""

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.labelling.labels import GOOD
from meltwatch_stream.store.queries import scores

_EXAMPLES = 12


class Outcome(NamedTuple):
    threshold: float
    flagged: int
    """Exact at multiples of 0.005, the histogram's step, and interpolated between them."""
    caught: int
    false_flags: int


class Effect(NamedTuple):
    frames: int
    bars: list[float]
    """The histogram of scores, on a logarithmic scale from 0 to 1."""
    labelled_defect: int
    labelled_good: int
    current: Outcome
    proposed: Outcome
    examples: list[scores.PastScores]
    """Kept frames whose verdict would change."""


def threshold_effect(
    db: Db, model: str, job: str | None, current: float, proposed: float
) -> Effect:
    counts, labelled = scores.histogram(db, model, job), scores.labelled(db, model, job)
    from_edge = [*reversed(list(accumulate(reversed(counts)))), 0]
    good = [each.score for each in labelled if each.label == GOOD]
    bad = [each.score for each in labelled if each.label != GOOD]

    def outcome(threshold: float) -> Outcome:
        flagged = np.interp(threshold * len(counts), range(len(from_edge)), from_edge)
        caught, false_flags = (sum(score >= threshold for score in each) for each in (bad, good))
        return Outcome(threshold, round(flagged), caught, false_flags)

    changing = scores.between(db, model, job, *sorted((current, proposed)))
    top = math.log1p(max(counts)) or 1
    return Effect(
        sum(counts),
        [math.log1p(count) / top for count in counts],
        len(bad),
        len(good),
        outcome(current),
        outcome(proposed),
        changing[:: max(1, math.ceil(len(changing) / _EXAMPLES))],
    )
