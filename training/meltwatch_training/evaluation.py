"""Testing a model file on labelled frames."""

from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Floats, naming
from meltwatch_models.info import Capture
from meltwatch_models.model import NOVEL, Model
from meltwatch_models.threaded import map_ahead
from meltwatch_training.arrays import Progress, Reals, silent
from meltwatch_training.data.dataset import Dataset
from meltwatch_training.data.example import Example
from meltwatch_training.data.grouping import group_frames
from meltwatch_training.data.provenance import on_card
from meltwatch_training.data.survey import frame_digest
from meltwatch_training.data.thumbnails import thumbnails
from meltwatch_training.figures import Figures, ScoredFrames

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
    said, small = [], []
    with map_ahead(partial(_prepare, model, capture), dataset.examples) as prepared:
        while batch := list(islice(prepared, _BATCH)):
            progress("Scoring frames", len(digests), len(dataset))
            images = np.stack([image for image, _ in batch])
            digests += [digest for _, digest in batch]
            small.append(thumbnails(images).reshape(len(images), 16, 16))
            said.append(model.judge(images))

    judged = np.array([model.in_range(peak) for each in said for peak in each.peaks])
    if not judged.any():
        raise InputError(f"{dataset.examples[0].name}: {model.range_misfit(said[0].peaks[0])}")
    labels, classes = dataset.labels, answers(model.info.classes)
    scored = ScoredFrames(
        truth=np.array([classes[0], *dataset.classes[1:]])[labels],
        defect=labels > 0,
        groups=group_frames(np.vstack(small), labels, dataset.groups, np.array(digests)).names,
        score=np.where(judged, np.concatenate([each.outputs.score for each in said]), 0),
        kind=np.concatenate([each.kinds for each in said]),
    )
    novelty = [each.outputs.novelty for each in said if each.outputs.novelty is not None]
    if NOVEL in scored.kind[scored.score >= model.info.threshold] and NOVEL not in classes:
        classes = (*classes, NOVEL)
    warnings = _warnings(model, dataset, digests)
    if not judged.all():
        warnings.append(
            f"Frames too dark or bright to judge: {np.sum(~judged):,}, such as "
            f"{dataset.examples[judged.argmin()].name}. The good ones are left out, and the "
            "defects count as missed."
        )
    counted = scored.only(dataset.representative & (judged | scored.defect))
    return Evaluation(
        counted.figures(model.info.threshold, classes),
        scored,
        np.concatenate(novelty) if novelty else None,
        warnings,
    )


def _prepare(model: Model, capture: Capture | None, example: Example) -> tuple[Floats, str]:
    frame = example.read()
    with naming(example.name):
        return model.prepare([frame], capture)[0], frame_digest(frame)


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
