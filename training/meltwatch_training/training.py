"""From a data set to a checked model file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from meltwatch_models.drift import DriftReference
from meltwatch_models.errors import InputError
from meltwatch_models.info import ModelInfo
from meltwatch_models.model import Model
from meltwatch_models.output import whole_file
from meltwatch_models.packing import pack
from meltwatch_training.arrays import Progress, Reals, silent
from meltwatch_training.card.cautions import cautions
from meltwatch_training.card.page import render_card
from meltwatch_training.card.summary import Card, DataSummary
from meltwatch_training.data.darkness import unlit
from meltwatch_training.data.dataset import GOOD_NAMES, Dataset
from meltwatch_training.data.provenance import list_original
from meltwatch_training.data.splits import cap_classes
from meltwatch_training.data.survey import Survey, survey
from meltwatch_training.evaluation import answers
from meltwatch_training.export.check import check_export
from meltwatch_training.fitting.candidates import resolve
from meltwatch_training.fitting.costs import BATCH, latency_us
from meltwatch_training.fitting.operating_point import OperatingPoint
from meltwatch_training.fitting.selection import Search, Trial, sides_to_try
from meltwatch_training.fitting.sequences import burst_length, spacing_s, view_reference
from meltwatch_training.fitting.validation import BASE_SIDE, OutOfFold, Validation
from meltwatch_training.settings import TrainSettings

NOMINAL_FPS = 100
_GOOD_SHARE, _NAMED_SHARE = 0.75, 0.97
"""Of the lowest usual peak: of the good frames, and of all."""
_FAST_FPS = 30
_CLEAR_DIFFERENCE = 0.02
_CHECKED_PER_CLASS = 128
_MOST_GROUP_ROWS = 60


@dataclass(frozen=True)
class Training:
    """A finished training: the model, and the evidence for its card."""

    model: Model
    card: Card
    validation: Validation
    result: OutOfFold
    point: OperatingPoint
    search: Search
    latency_us: float

    @cached_property
    def trials(self) -> list[Trial]:
        """Every recipe considered. The first use also validates the chosen one unbalanced."""
        with threadpool_limits(1, "blas"):
            self.search.try_unbalanced(self.result.recipe)
        return self.search.trials

    @property
    def warnings(self) -> list[str]:
        """The card's warnings, and one that depends on this machine and so is not in the file."""
        budget_us = self.card.settings.budget_us
        if budget_us is None or self.latency_us <= budget_us:
            return self.card.warnings
        slow = (
            f"The model takes {self.latency_us:,.0f} µs a frame here, over the budget of "
            f"{budget_us:g}; try a smaller --side or another --model."
        )
        return [slow, *self.card.warnings]

    @property
    def frames_per_hour(self) -> float:
        """At the camera's rate, or at a nominal one if that is not known."""
        return 3600 * (self.model.info.capture.fps or NOMINAL_FPS)

    @property
    def false_flags_per_hour(self) -> float:
        return self.model.info.false_alarm_rate * self.frames_per_hour

    @property
    def balance_verdict(self) -> str:
        """Whether balancing earned its place, if the recipe was also validated without it."""
        recipe = self.result.recipe
        found = {trial.recipe: trial.average_precision for trial in self.trials}
        balanced, plain = found[recipe], found.get(replace(recipe, balance="none"))
        if balanced is None or plain is None or recipe.balance == "none":
            return ""
        verdict = "Balancing helped here" if balanced > plain else "Balancing did harm here"
        if abs(balanced - plain) < _CLEAR_DIFFERENCE:
            verdict = "Balancing made no clear difference here"
        return f"{verdict}: average precision {balanced:.3f}, and {plain:.3f} with --balance none."

    def save_card(self, path: Path | str) -> None:
        """Write the model card, one self-contained HTML page."""
        with whole_file(Path(path)) as draft, threadpool_limits(1, "blas"):
            page = render_card(
                self, self.model, self.card, self.validation, self.result, self.point
            )
            draft.write_text(page, encoding="utf-8")

    def save(self, path: Path | str) -> None:
        """Write the model file, and beside it the list of its training frames."""
        with whole_file(Path(path)) as draft:
            draft.write_bytes(self.model.content)
        self.list_frames(path)

    def list_frames(self, model_file: Path | str) -> None:
        """Name the training files beside the model's, so that a data folder can take them in."""
        list_original(Path(model_file), self.model, self.validation.dataset)


def train(
    dataset: Dataset, settings: TrainSettings | None = None, progress: Progress = silent
) -> Training:
    """Validate by groups, fit on everything, and export a model that has been checked."""
    settings = settings or TrainSettings()
    # These matrices are too small to gain from threads, and one thread always sums alike.
    with threadpool_limits(1, "blas"):
        sides = sides_to_try(dataset, settings)
        dataset, frames, left_out = read_lit(dataset, sides, settings, progress)
        validation = Validation(dataset, frames, settings)
        search = Search(validation, progress)
        result = search.run()
        point = OperatingPoint.choose(validation, result)
        card = make_card(validation, point, resolve(result.recipe, settings), left_out)
        progress(f"Training {result.recipe} on all groups", 0, 0)
        return finish(validation, result, point, card, search)


def read_lit(
    dataset: Dataset,
    sides: set[int],
    settings: TrainSettings,
    progress: Progress,
    whole: bool = False,
) -> tuple[Dataset, Survey, list[str]]:
    """The frames that show a lit pool, prepared; and the names of the others."""
    if not (dataset.labels == 0).any():
        raise InputError(
            f"there are no good frames, only {', '.join(dataset.classes[1:]) or 'nothing'}; "
            f"add a class named {' or '.join(GOOD_NAMES)}, or name the good one with --good"
        )
    frames = survey(dataset, sides, progress, whole)
    if np.median(frames.images[BASE_SIDE][dataset.labels == 0].max(axis=(1, 2))) < 0:
        raise InputError(
            "most good frames hold only negative values; use the camera's own counts or "
            "temperatures, or add an offset to all frames"
        )
    dark = unlit(frames.images[BASE_SIDE], dataset.labels == 0)
    left_out = [dataset.examples[index].name for index in np.flatnonzero(dark)]
    if left_out:
        dataset, frames = dataset.subset(~dark), frames.only(~dark)
    if settings.fps:
        dataset = replace(dataset, capture=dataset.capture.model_copy(update={"fps": settings.fps}))
    return dataset, frames, left_out


def finish(
    validation: Validation, result: OutOfFold, point: OperatingPoint, card: Card, search: Search
) -> Training:
    """Fit on everything, and export and time the model."""
    model = _final_model(validation, result, point, card)
    sample = validation.survey.images[result.recipe.side][:BATCH].astype(np.float32)
    return Training(model, card, validation, result, point, search, latency_us(model.infer, sample))


def make_card(
    validation: Validation,
    point: OperatingPoint,
    settings: TrainSettings,
    unlit: list[str],
    notes: Sequence[str] = (),
) -> Card:
    classes = validation.dataset.classes
    figures = point.scored.figures(point.threshold, answers(classes))
    groups = figures.groups
    if len(groups) > _MOST_GROUP_ROWS:
        groups = sorted(groups, key=lambda each: each.caught - each.defects - each.false_alarms)
    return Card(
        data=DataSummary.of(validation),
        settings=settings,
        validation=figures.model_copy(update={"groups": groups[:_MOST_GROUP_ROWS]}),
        warnings=[*notes, *cautions(validation, point, figures, unlit)],
    )


def _final_model(
    validation: Validation, result: OutOfFold, point: OperatingPoint, card: Card
) -> Model:
    dataset, labels, side = validation.dataset, validation.labels, result.recipe.side
    images, preparation = validation.survey.images[side], validation.survey.preparations[side]
    scorer = validation.fit(result.recipe)
    learned = validation.frames()
    good = learned[labels[learned] == 0]
    peaks = images.max(axis=(1, 2)).astype(np.float64)
    ranges = np.array([_usual_range(peaks[labels == label]) for label in np.unique(labels)])
    lows, middles, highs = ranges.T
    # A kind of defect whose brightness varies much may well get dimmer still.
    named_from = np.minimum(_NAMED_SHARE * lows, lows - (middles - lows) / 2).min()
    all_good = np.flatnonzero(labels == 0)
    spacing, burst = spacing_s(dataset, all_good), burst_length(point.good_scores)
    frames_apart = (spacing_s(dataset, point.indices) or 0) * (dataset.capture.fps or 0)
    # Single defect frames of a fast camera are samples of longer episodes.
    sampled = (dataset.capture.fps or 0) >= _FAST_FPS
    info = ModelInfo(
        classes=dataset.classes,
        score_kind="probability" if labels.any() else "novelty",
        preparation=preparation,
        pixel_type=validation.survey.pixel_type,
        peak_range=(lows.min(), highs.max()),
        good_from_peak=max(_GOOD_SHARE * lows[0], 0),
        named_from_peak=max(named_from, 0),
        capture=dataset.capture,
        threshold=point.threshold,
        false_alarm_rate=point.false_alarm_rate,
        false_alarm_curve=point.false_alarm_curve(),
        plain_score=None if sampled and not point.ranks_novelty else point.plain_score,
        burst_frames=1 + (burst - 1) * max(frames_apart, 1),
        view=view_reference(validation.survey.images[BASE_SIDE], all_good, spacing, burst)
        if preparation.frame_size
        else None,
        novelty_threshold=point.novelty_threshold,
        drift=DriftReference.from_good_frames(
            scorer.read(images, good).embedding, validation.grouping.names[good]
        ),
        card=card.model_dump(mode="json"),
    )
    model = Model(pack(scorer.to_graph(preparation.input_size, point.calibration), info))
    checked = cap_classes(labels, _CHECKED_PER_CLASS, np.random.default_rng(0))
    check_export(model, scorer, point.calibration, images, checked)
    return model


def _usual_range(peaks: Reals) -> Reals:
    """The lowest, middle and highest value, without a hundredth or one frame at each end."""
    ordered, skipped = np.sort(peaks), max(len(peaks) // 100, int(len(peaks) > 2))
    return ordered[[skipped, len(peaks) // 2, -1 - skipped]]
