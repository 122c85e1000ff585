"""From a data set to a checked model file."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from meltwatch_models.drift import DriftReference
from meltwatch_models.errors import InputError
from meltwatch_models.info import ModelInfo
from meltwatch_models.model import Model
from meltwatch_models.output import whole_file
from meltwatch_models.packing import pack
from meltwatch_training.arrays import Progress, silent
from meltwatch_training.dataset import GOOD_NAMES, Dataset
from meltwatch_training.evaluation import answers
from meltwatch_training.export import check_export
from meltwatch_training.operating_point import OperatingPoint
from meltwatch_training.selection import select, sides_to_try
from meltwatch_training.settings import TrainSettings
from meltwatch_training.splits import cap_classes
from meltwatch_training.summary import Card, DataSummary
from meltwatch_training.survey import survey
from meltwatch_training.validation import OutOfFold, Validation

_CHECKED_PER_CLASS = 128
_MOST_GROUP_ROWS = 200


@dataclass(frozen=True)
class Training:
    """A finished training: the model, and the evidence for its card."""

    model: Model
    card: Card
    validation: Validation
    result: OutOfFold
    point: OperatingPoint

    def save(self, path: Path | str) -> None:
        """Write the model file."""
        with whole_file(Path(path)) as draft:
            draft.write_bytes(self.model.content)


def train(
    dataset: Dataset, settings: TrainSettings | None = None, progress: Progress = silent
) -> Training:
    """Validate by groups, fit on everything, and export a model that has been checked."""
    settings = settings or TrainSettings()
    if not (dataset.labels == 0).any():
        raise InputError(
            f"there are no good frames, only {', '.join(dataset.classes[1:]) or 'nothing'}; "
            f"add a class named {' or '.join(GOOD_NAMES)}, or name the good one with --good"
        )
    # These matrices are too small to gain from threads, and one thread always sums alike.
    with threadpool_limits(1):
        frames = survey(dataset, sides_to_try(settings), progress)
        validation = Validation(dataset, frames, settings)
        result = select(validation, progress)
        point = OperatingPoint.choose(validation, result)
        card = _card(validation, result, point)
        progress(f"Training {result.recipe} on all groups", 0, 0)
        model = _final_model(validation, result, point, card)
    return Training(model, card, validation, result, point)


def _card(validation: Validation, result: OutOfFold, point: OperatingPoint) -> Card:
    classes = validation.dataset.classes
    figures = point.scored.figures(point.threshold, answers(classes))
    return Card(
        data=DataSummary.of(validation),
        settings=validation.settings.model_copy(update=asdict(result.recipe)),
        validation=figures.model_copy(update={"groups": figures.groups[:_MOST_GROUP_ROWS]}),
        warnings=[],
    )


def _final_model(
    validation: Validation, result: OutOfFold, point: OperatingPoint, card: Card
) -> Model:
    dataset, labels, side = validation.dataset, validation.labels, result.recipe.side
    images, preparation = validation.survey.images[side], validation.survey.preparations[side]
    scorer = validation.fit(result.recipe)
    learned = validation.balancer(None)[0]
    good = learned[labels[learned] == 0]
    peaks = images.max(axis=(1, 2))
    info = ModelInfo(
        classes=dataset.classes,
        score_kind="probability" if labels.any() else "novelty",
        preparation=preparation,
        pixel_type=validation.survey.pixel_type,
        peak_range=(float(peaks.min()), float(peaks.max())),
        capture=dataset.capture.model_copy(
            update={"fps": card.settings.fps or dataset.capture.fps}
        ),
        threshold=point.threshold,
        false_alarm_rate=point.false_alarm_rate,
        false_alarm_curve=point.false_alarm_curve(),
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
