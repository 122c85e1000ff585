"""Testing a model file on labelled frames."""

from dataclasses import dataclass

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Floats
from meltwatch_models.info import Capture
from meltwatch_models.model import Model
from meltwatch_training.arrays import Progress, Reals, silent
from meltwatch_training.dataset import Dataset, Example
from meltwatch_training.figures import Figures, Scored
from meltwatch_training.grouping import group_frames
from meltwatch_training.survey import frame_digest
from meltwatch_training.thumbnails import thumbnails

NOVEL = "novel"
"""What a model without defect classes calls a frame that it flags."""

_BATCH = 32


@dataclass(frozen=True)
class Evaluation:
    """`figures` covers the representative frames; `scored` and `novelty` have every frame."""

    figures: Figures
    scored: Scored
    novelty: Reals | None
    warnings: list[str]


def answers(classes: tuple[str, ...]) -> tuple[str, ...]:
    """The classes that a model can give a frame."""
    return classes if len(classes) > 1 else (*classes, NOVEL)


def evaluate(model: Model, dataset: Dataset, progress: Progress = silent) -> Evaluation:
    """Score every frame, and compare with its label at the model's own threshold."""
    if model.info.classes[0] in dataset.classes[1:]:
        dataset = Dataset.of(dataset.examples, model.info.classes[0], dataset.capture)
    capture = dataset.capture if dataset.capture != Capture() else None
    digests: list[str] = []
    outputs, small = [], []
    for start in range(0, len(dataset), _BATCH):
        progress("Scoring frames", start, len(dataset))
        batch = dataset.examples[start : start + _BATCH]
        prepared = [_prepare(model, example, capture) for example in batch]
        images = np.stack([image for image, _ in prepared])
        digests += [digest for _, digest in prepared]
        small.append(thumbnails(images).reshape(len(images), 16, 16))
        outputs.append(model.infer(images))

    labels, classes = dataset.labels, answers(model.info.classes)
    given = np.array([example.group for example in dataset.examples])
    kinds = [
        np.zeros(len(each.score), int)
        if each.probabilities is None
        else each.probabilities[:, 1:].argmax(axis=1)
        for each in outputs
    ]
    scored = Scored(
        truth=np.array([classes[0], *dataset.classes[1:]])[labels],
        defect=labels > 0,
        groups=group_frames(np.vstack(small), labels, given, np.array(digests)).names,
        score=np.concatenate([each.score for each in outputs]),
        kind=np.array(classes[1:])[np.concatenate(kinds)],
    )
    novelty = [each.novelty for each in outputs if each.novelty is not None]
    return Evaluation(
        scored.only(dataset.representative).figures(model.info.threshold, classes),
        scored,
        np.concatenate(novelty) if novelty else None,
        _warnings(model, dataset, digests),
    )


def _prepare(model: Model, example: Example, capture: Capture | None) -> tuple[Floats, str]:
    frame = example.read()
    try:
        model.check([frame], capture)
    except InputError as error:
        raise InputError(f"{example.name}: {error}") from error
    image = model.info.preparation.apply([frame])[0]
    if not model.in_range(image.max()):
        raise InputError(f"{example.name}: {model.range_misfit(float(image.max()))}")
    return image, frame_digest(frame)


def _warnings(model: Model, dataset: Dataset, digests: list[str]) -> list[str]:
    warnings = []
    data = model.info.card.get("data")
    known = data.get("digests") if isinstance(data, dict) else None
    if isinstance(known, list) and not set(digests).isdisjoint(map(str, known)):
        warnings.append(
            "The model was trained on some of these frames, so these figures flatter it. "
            "Evaluate on other layers or runs."
        )
    if unknown := [kind for kind in dataset.classes[1:] if kind not in model.info.classes]:
        warnings.append(
            f"The model has no class for {', '.join(unknown)}; those frames count as defects. "
            "If one of these is the good class, name it with --good."
        )
    if dataset.capture.simulated:
        warnings.append("The frames are simulated: the figures say nothing about a real process.")
    return warnings
