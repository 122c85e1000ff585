"""From two models' answers on the same frames to pass, fail or too little evidence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from meltwatch_stream.store.labelling.labels import GOOD
from meltwatch_stream.store.promotion_checks import FALSE_ALARMS, CheckVerdict, Comparison, Finding
from meltwatch_training.retraining import paired
from meltwatch_training.retraining.settings import Margins

ALL_DEFECTS = "recall on all labelled defects"
SAMPLED_DEFECTS = "recall in the random sample"


class PairedFlags(NamedTuple):
    """One labelled frame or inspection finding, and whether each model flags it."""

    label: str
    group: str
    sampled: bool
    active: bool
    challenger: bool


def decide(
    trials: Sequence[PairedFlags], margins: Margins, known_kinds: Sequence[str] = ()
) -> tuple[CheckVerdict, list[str], list[Comparison]]:
    """The verdict, its reasons and the figures.

    A pass takes a gain beyond doubt, false alarms and overall recall within their margins beyond
    doubt, and no other recall that looks worse by more than the margin.
    """
    defects = [each for each in trials if each.label != GOOD]
    kinds = sorted({each.label for each in defects})
    parts = {
        f"recall on {kind}": [each for each in defects if each.label == kind] for kind in kinds
    }
    overall = next(iter(parts)) if len(kinds) == 1 else ALL_DEFECTS
    parts |= {
        overall: defects,
        SAMPLED_DEFECTS: [each for each in defects if each.sampled],
        FALSE_ALARMS: [each for each in trials if each.label == GOOD and each.sampled],
    }
    found = {name: _compare(name, part, margins) for name, part in parts.items() if part}
    comparisons = list(found.values())
    if worse := [each.name for each in comparisons if each.finding == "worse"]:
        return "fail", [f"It is worse beyond doubt in {name}." for name in worse], comparisons

    lacking = []
    if overall not in found:
        lacking.append("No reserved group holds a labelled defect; label more tracks or layers.")
    if FALSE_ALARMS not in found:
        lacking.append(
            "No reserved group holds a labelled good frame of the random sample; label the "
            "review queue, or a good job with `meltwatch label reference`."
        )
    for each in comparisons:
        decisive = each.name in (overall, FALSE_ALARMS)
        if decisive and each.groups < paired.MIN_GROUPS:
            lacking.append(
                f"For {each.name} it takes {paired.MIN_GROUPS} reserved groups, and there are "
                f"{each.groups}; label more tracks or layers, of which every second is reserved."
            )
        elif each.finding == "unclear" and (decisive or -_gain(each) > margins.recall):
            margin = margins.false_alarms if each.name == FALSE_ALARMS else margins.recall
            lacking.append(
                f"It may be worse by more than {100 * margin:g} points in {each.name}; "
                "label more such frames, from more tracks or layers."
            )
    if not lacking and all(_gain(each) <= 0 for each in comparisons):
        return "fail", ["It is better in nothing."], comparisons
    if not lacking and not any(each.finding == "better" for each in comparisons):
        lacking.append("No gain is beyond doubt yet; label more tracks or layers.")
    if lacking:
        return "too little evidence", lacking, comparisons
    reasons = [f"It is better in {each.name}." for each in comparisons if each.finding == "better"]
    reasons += [
        f"No reserved group holds {kind}, so recall on it was not compared."
        for kind in known_kinds
        if kind not in kinds
    ]
    return "pass", reasons, comparisons


def _gain(comparison: Comparison) -> float:
    change = comparison.challenger - comparison.active
    return -change if comparison.name == FALSE_ALARMS else change


def _compare(name: str, trials: list[PairedFlags], margins: Margins) -> Comparison:
    active, challenger = np.array([(each.active, each.challenger) for each in trials], float).T
    names, groups = np.unique([each.group for each in trials], return_inverse=True)
    if name == FALSE_ALARMS:
        low, high = paired.by_frames(challenger - active, groups)
        least_gain, most_gain, margin = -high, -low, margins.false_alarms
    else:
        low, high = paired.by_groups(challenger - active, groups)
        least_gain, most_gain, margin = low, high, margins.recall
    finding: Finding = "unclear"
    gains = np.bincount(groups, challenger - active) * (-1 if name == FALSE_ALARMS else 1)
    if least_gain > 0 and np.sum(gains > 0) >= paired.MIN_GROUPS:
        finding = "better"
    elif least_gain >= -margin:
        finding = "within margin"
    elif most_gain < 0 and gains.sum() / len(trials) < -margin:
        finding = "worse"
    shares = float(active.mean()), float(challenger.mean())
    return Comparison(name, len(trials), len(names), *shares, low, high, finding)
