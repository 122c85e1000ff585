"""Which augmentations? The protocol of Leyendecker et al. (2023).

The paper's results name seven of the augmentations. `flip`, `brightness`, `blur`, `erase` and `mix`
stand for the families in its introduction, and all strengths are ours. The validation split chooses
the advice, so its test figures are not flattered. A test set's shift is the mean Wasserstein
distance of the pooled channels from those of the augmented training set, as in live drift.
"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from meltwatch_training.arrays import Progress, silent
from meltwatch_training.data.dataset import Dataset
from meltwatch_training.fitting.candidates import Candidate
from meltwatch_training.learners.families import family_of
from meltwatch_training.studies.augment_plan import Parts, choose_held_out, draw_pipelines
from meltwatch_training.studies.augment_report import report_augment
from meltwatch_training.studies.augment_scores import PipelineScores
from meltwatch_training.studies.frames import StudyFrames
from meltwatch_training.studies.settings import AugmentSettings, Machines, is_pretrained
from meltwatch_training.studies.study import Study, output_folder
from meltwatch_training.studies.work import Work

_SIDE = 128
_STEPS = {"cnn": 400}
"""Varied frames take longer to learn than `train`'s default allows."""


def study_augment(
    dataset: Dataset,
    out: Path | str,
    settings: AugmentSettings | None = None,
    machines: Machines | None = None,
    progress: Progress = silent,
) -> Study:
    """Try random pipelines, and write the report, the fits and the advice into `out`."""
    settings = settings or AugmentSettings()
    held_out = choose_held_out(dataset, settings.hold_out)
    settings = settings.model_copy(update={"hold_out": held_out})
    networks = [_network(model, settings) for model in settings.model]
    from meltwatch_training.studies.augment_fits import AugmentData, fit_pipeline  # needs torch

    out = output_folder(out)
    frames = StudyFrames.read(dataset, [recipe.side for recipe, _ in networks], progress)
    parts = Parts.of(frames, held_out, settings.seed)
    pipelines = draw_pipelines(settings.pipelines, settings.seed)
    work = Work(out, frames.fingerprint, settings, machines or Machines(), progress)
    trials = []
    for number, (recipe, backbone) in enumerate(networks):
        steps = settings.steps or _STEPS.get(recipe.model)
        train_settings = settings.for_train(**asdict(recipe), steps=steps)
        needed = replace(frames, images={recipe.side: frames.images[recipe.side]})
        data = AugmentData(settings, recipe, train_settings, needed, parts, backbone)
        tasks = {f"network-{number}-pipeline-{each.number}": each for each in pipelines}
        step = f"Training {recipe.model} {len(tasks)} times"
        for pipeline, result in zip(
            pipelines, work.run(step, fit_pipeline, data, tasks), strict=True
        ):
            trials.append(PipelineScores.of(train_settings, pipeline, result))

    progress("Writing the report", 0, 0)
    sizes = ", ".join(f"{len(each)} {name}" for name, each in vars(parts).items() if len(each))
    study = report_augment(
        trials, settings, f"{frames.description} Frames: {sizes.replace('_', ' ')}."
    )
    study.save(out)
    return study


def _network(model: str, settings: AugmentSettings) -> tuple[Candidate, Any]:
    """The recipe, and the pretrained encoder if there is one.

    Rotation is left to the pipelines, and exact copies stand in for a class-balanced loss.
    """
    family_of(model)
    if not is_pretrained(model):
        return Candidate(model, settings.side or _SIDE, 0, "ros"), None
    from meltwatch_training.learners.backbone import Backbone

    backbone = Backbone(model.partition(":")[2], settings.weights)
    side = settings.side or backbone.network.pretrained_cfg["input_size"][-1]
    return Candidate(model, side, 0, "ros"), backbone
