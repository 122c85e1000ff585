"""Testing a model file on labelled frames."""

from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Floats, naming
from meltwatch_models.info import Capture
from meltwatch_models.model import Model
from meltwatch_models.threaded import map_ahead
from meltwatch_training.arrays import Progress, Reals, silent
from meltwatch_training.data.dataset import Dataset
from meltwatch_training.data.example import Example
from meltwatch_training.data.grouping import group_frames
from meltwatch_training.data.provenance import on_card
from meltwatch_training.data.survey import frame_digest
from meltwatch_training.data.thumbnails import thumbnails
from meltwatch_training.figures import Figures, ScoredFrames

NOVEL = "novel"
"""What a model without defect classes calls a frame that it flags."""

_BATCH = 32


@dataclass(frozen=True)
class Evaluation:
    """`figures` covers the representative frames; `scored` and `novelty` have every frame."""

    figures: Figures
    scored: ScoredFrames
    novelty: Reals | None
    warnings: list[str]


def answers(classes: tuple[str, ...]) -> tuple[str, ...]:
    """The classes that a model can give a frame."""
    return classes if len(classes) > 1 else (*classes, NOVEL)


def evaluate(model: Model, dataset: Dataset, progress: Progress = silent) -> Evaluation:
    """Score every frame, and compare with its label at the model's own threshold."""
    dataset = dataset.with_good(model.info.classes[0])
    capture = dataset.capture if dataset.capture != Capture() else None
    digests: list[str] = []
    outputs, small = [], []
    with map_ahead(partial(_prepare, model, capture), dataset.examples) as prepared:
        while batch := list(islice(prepared, _BATCH)):
            progress("Scoring frames", len(digests), len(dataset))
            images = np.stack([image for image, _ in batch])
            digests += [digest for _, digest in batch]
            small.append(thumbnails(images).reshape(len(images), 16, 16))
            outputs.append(model.infer(images))

    labels, classes = dataset.labels, answers(model.info.classes)
    scored = ScoredFrames(
        truth=np.array([classes[0], *dataset.classes[1:]])[labels],
        defect=labels > 0,
        groups=group_frames(np.vstack(small), labels, dataset.groups, np.array(digests)).names,
        score=np.concatenate([each.score for each in outputs]),
        kind=np.concatenate([model.likeliest_defects(each) for each in outputs]),
    )
    novelty = [each.novelty for each in outputs if each.novelty is not None]
    return Evaluation(
        scored.only(dataset.representative).figures(model.info.threshold, classes),
        scored,
        np.concatenate(novelty) if novelty else None,
        _warnings(model, dataset, digests),
    )


def _prepare(model: Model, capture: Capture | None, example: Example) -> tuple[Floats, str]:
    frame = example.read()
    with naming(example.name):
        model.check([frame], capture)
        image = model.info.preparation.apply([frame])[0]
        if not model.in_range(peak := image.max()):
            raise InputError(model.range_misfit(float(peak)))
    return image, frame_digest(frame)


def _warnings(model: Model, dataset: Dataset, digests: list[str]) -> list[str]:
    warnings = []
    if not on_card(model, "digests").isdisjoint(digests):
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
