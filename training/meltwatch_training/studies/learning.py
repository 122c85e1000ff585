"""Fitting one of the product's learners as `train` does."""

from dataclasses import replace
from typing import Any

from meltwatch_training.arrays import Mask, Reals
from meltwatch_training.balancers.balancer import Balancer
from meltwatch_training.fitting.candidates import Candidate, make_learner, resolve
from meltwatch_training.fitting.scorer import Scorer
from meltwatch_training.fitting.validation import BASE_SIDE
from meltwatch_training.settings import TrainSettings
from meltwatch_training.studies.cases import Case
from meltwatch_training.studies.frames import StudyFrames


def fit_balancer(balancer: Balancer, frames: StudyFrames, case: Case) -> Balancer:
    return balancer.fit(
        frames.images[BASE_SIDE][case.train],
        frames.labels[case.train],
        groups=frames.groups[case.train],
        mistakes=frames.mistakes[case.train],
    )


def answer_as_train(
    recipe: Candidate,
    settings: TrainSettings,
    balancer: Balancer,
    frames: StudyFrames,
    case: Case,
    reused: dict[Any, Any],
) -> tuple[Reals, Mask]:
    """The test frames' scores, with novelty, and the learner's own decisions, without."""
    images, labels = frames.images[recipe.side], frames.labels[case.train]
    learner = make_learner(recipe, settings, reused)
    balancer.max_angle_deg = 0 if learner.rotates else recipe.rotation_deg
    fitted = learner.fit(*balancer.resample(images[case.train], labels), 2, case.seed)
    weight = resolve(recipe, settings).novelty_weight or 0
    scorer = Scorer.of(fitted, images, case.train[labels == 0], 2, weight)
    plain = replace(scorer, novelty_weight=0)
    return scorer.read(images, case.test).margin, plain.read(images, case.test).margin > 0
