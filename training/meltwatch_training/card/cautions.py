"""What the reader of a model's figures has to know about the data behind them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_stream.store.kinds import likely_meant
from meltwatch_training.figures import Figures, Ranking
from meltwatch_training.fitting.operating_point import OperatingPoint
from meltwatch_training.fitting.validation import BASE_SIDE, Validation
from meltwatch_training.learners.families import FAMILIES
from meltwatch_training.settings import DEFAULT_FALSE_ALARM_RATE

_SHORTCUT_AUC = 0.75
_ENOUGH_DEFECTS = 20
_ENOUGH_EVENTS = 3
"""A rate rests on luck unless about this many frames are expected beyond the threshold."""


def cautions(
    validation: Validation, point: OperatingPoint, figures: Figures, unlit: list[str]
) -> list[str]:
    return [
        *_scope(validation),
        *_left_out(validation, point, unlit),
        *_thin_data(validation, point, figures),
        *_slips(validation),
        *_repeats(validation),
        *_shortcuts(validation),
    ]


def _scope(validation: Validation) -> Iterator[str]:
    dataset = validation.dataset
    if len(dataset.classes) == 1:
        yield (
            "All frames are good, so this is a novelty-only model: its score ranks how unusual a "
            "frame is, and its recall is unknown. Label some defects and train again."
        )
    if dataset.capture.simulated:
        yield "The frames are simulated: the figures say nothing about a real process."
    missing = [model for model, family in FAMILIES.items() if not family.installed]
    if missing and validation.settings.model == "auto" and len(dataset.classes) > 1:
        yield (
            f"The learners {' and '.join(missing)}, which find small flaws best, were left out "
            f"because torch is missing; {FAMILIES[missing[0]].remedy}"
        )
    if dataset.unlabelled:
        yield f"Frames without a label were left out: {dataset.unlabelled:,}."


def _left_out(validation: Validation, point: OperatingPoint, unlit: list[str]) -> Iterator[str]:
    if unlit:
        yield (
            f"Dark and afterglow frames were left out: {len(unlit):,}, from {unlit[0]} to "
            f"{unlit[-1]}. The monitor never calls such frames ok."
        )
    names = [validation.dataset.examples[index].name for index in point.outliers]
    if names and validation.settings.min_recall is None:
        yield (
            f"Labelled good, but far from all other good frames: {'; '.join(names)}. The "
            "threshold lies below them; check their labels."
        )


def _thin_data(validation: Validation, point: OperatingPoint, figures: Figures) -> Iterator[str]:
    settings, good = validation.settings, len(point.good_scores)
    defects = figures.recall.total if figures.recall else 0
    if settings.min_recall is None:
        rate = settings.false_alarm_rate or DEFAULT_FALSE_ALARM_RATE
        if good * rate < _ENOUGH_EVENTS:
            yield (
                f"{good:,} good frames are too few to support a false-alarm rate of "
                f"{100 * rate:.3g}%; that takes about {_ENOUGH_EVENTS / rate:,.0f}. Expect "
                f"{100 * point.false_alarm_rate:.2g}%, and possibly {point.rate_interval[1]:.1%}."
            )
    elif figures.recall and defects * (1 - settings.min_recall) < _ENOUGH_EVENTS:
        yield (
            f"{defects} defect frames are too few to support a recall of "
            f"{settings.min_recall:.0%}; it may be as low as {figures.recall.low:.0%}."
        )
    if not defects and validation.labels.any():
        yield (
            "No defect could be held out, so recall is unknown and the score is not calibrated. "
            "Label defects in more layers or runs."
        )
    elif 0 < defects < _ENOUGH_DEFECTS:
        yield f"Recall and calibration rest on only {defects} defect frames; mind the intervals."
    if validation.grouping.divided:
        yield (
            "A class lies in a single group, so it was validated on stretches of that group. "
            "Expect worse on another layer or run, and add frames from more of them."
        )


def _slips(validation: Validation) -> Iterator[str]:
    """A mistyped `ok` turns good frames into a kind of defect."""
    counts = Counter(example.label for example in validation.dataset.examples)
    for kind in validation.dataset.classes[1:]:
        commoner = [other for other in counts if counts[other] > counts[kind]]
        with suppress(InputError):  # a folder's name need not be fit for a label
            if meant := likely_meant(kind, commoner):
                yield (
                    f"'{kind}' was learned as a kind of defect of its own, from {counts[kind]:,} "
                    f"of the frames. If it means '{meant}', correct the labels."
                )


def _repeats(validation: Validation) -> Iterator[str]:
    same = defaultdict(list)
    for digest, example in zip(validation.survey.digests, validation.dataset.examples, strict=True):
        same[digest].append(example)
    repeated = [copies for copies in same.values() if len(copies) > 1]
    conflicts = [copies for copies in repeated if len({each.label for each in copies}) > 1]
    if conflicts:
        one, other = list({each.label: each for each in conflicts[0]}.values())[:2]
        yield (
            f"Pictures with conflicting labels: {len(conflicts):,}. For example, {one.name} is "
            f"{one.label} and the identical {other.name} is {other.label}. Correct the labels."
        )
    if repeated:
        yield (
            f"Exact duplicates: {sum(len(copies) - 1 for copies in repeated):,}, such as "
            f"{repeated[0][0].name} and {repeated[0][1].name}. They were validated together, "
            "but each one counts in the figures."
        )
    if validation.grouping.near_copies:
        yield (
            f"{validation.grouping.near_copies:,} frames look like near-copies of others and were "
            "validated together with them. A `group` column in labels.csv would be surer."
        )


def _shortcuts(validation: Validation) -> Iterator[str]:
    defect = validation.labels > 0
    if not defect.any():
        return
    brightness = validation.survey.images[BASE_SIDE].mean(axis=(1, 2), dtype=np.float64)
    auc = Ranking(brightness, defect).summary()[1]
    if max(auc, 1 - auc) >= _SHORTCUT_AUC:
        yield (
            f"Mean brightness alone separates the classes at AUC {max(auc, 1 - auc):.2f}: defects "
            f"are {'brighter' if auc > 0.5 else 'darker'}. If lighting or exposure causes that, "
            "and not the defects, the model may fail when they change."
        )
    [(group, count)] = Counter(validation.grouping.names[defect].tolist()).most_common(1)
    if count > max(defect.sum() / 2, 2):
        yield (
            f"{count} of the {defect.sum()} defects are in {group}, so it decides most of the "
            "figures. Check the results of the other groups."
        )
