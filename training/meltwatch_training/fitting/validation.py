"""Fitting recipes on a data set, and judging them on groups that they have not seen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_training.arrays import Ints, Reals
from meltwatch_training.augmentation.pipeline import add_varied
from meltwatch_training.balancers.balancer import Balancer
from meltwatch_training.data.dataset import Dataset
from meltwatch_training.data.grouping import group_frames
from meltwatch_training.data.splits import cap_classes, grouped_folds
from meltwatch_training.data.survey import Survey
from meltwatch_training.fitting.candidates import Candidate, make_balancer, make_learner, resolve
from meltwatch_training.fitting.scorer import Scorer
from meltwatch_training.fitting.sequences import wandered
from meltwatch_training.settings import TrainSettings

BASE_SIDE = 64
"""Grouping and balancing look at this size, so that they do not depend on the recipe."""

MIN_GOOD = 6
MOST_PER_FIT = 12_000
"""A fit learns from at most this many frames, shared among the classes. All are still scored."""


@dataclass(frozen=True)
class OutOfFold:
    """A recipe's readings of the frames `indices`, each by a fit that had not seen its group."""

    recipe: Candidate
    indices: Ints
    margin: Reals
    kind: Ints
    novelty: Reals
    scorers: list[tuple[Ints, Scorer]]
    """Each fold's test frames and the fit that judged them."""


class Validation:
    """One data set with its groups and folds. All recipes are tried on the same folds."""

    def __init__(self, dataset: Dataset, survey: Survey, settings: TrainSettings) -> None:
        self.dataset, self.survey, self.settings = dataset, survey, settings
        self.labels = dataset.labels
        self._mistakes = np.array([example.mistake for example in dataset.examples])
        given = np.array([example.group for example in dataset.examples])
        self.grouping = group_frames(survey.images[BASE_SIDE], self.labels, given, survey.digests)
        self.splits = grouped_folds(self.labels, self.grouping.names, settings.folds, settings.seed)
        self._balancers: dict[tuple[str, int | None], Balancer] = {}
        self._shared: dict[object, object] = {}
        fair_good = dataset.representative & (self.labels == 0)
        if sum(fair_good[split.test].sum() for split in self.splits) < MIN_GOOD:
            raise InputError(
                f"fewer than {MIN_GOOD} different good frames can be held out to set a threshold; "
                "add good frames, best from several layers or runs"
            )

    def frames(self, fold: int | None = None) -> Ints:
        """The frames that a fold learns from; None stands for the final fit."""
        pool = np.arange(len(self.labels)) if fold is None else self.splits[fold].train
        most = MOST_PER_FIT // len(self.dataset.classes)
        drawn = cap_classes(self.labels[pool], most, np.random.default_rng(self._seed(fold)))
        return np.union1d(pool[drawn], pool[self._mistakes[pool]][-most:])

    def balancer(self, name: str, fold: int | None = None) -> Balancer:
        """The named balancer, fitted once on `frames(fold)`."""
        if (name, fold) not in self._balancers:
            frames = self.frames(fold)
            needed = name if self.labels.any() else "none"
            self._balancers[name, fold] = make_balancer(
                needed, self.settings, self._seed(fold)
            ).fit(
                self.survey.images[BASE_SIDE][frames],
                self.labels[frames],
                groups=self.grouping.names[frames],
                mistakes=self._mistakes[frames],
            )
        return self._balancers[name, fold]

    def fit(self, recipe: Candidate, fold: int | None = None) -> Scorer:
        """Balance and fit inside one fold's training side, or on everything."""
        frames, balancer = self.frames(fold), self.balancer(recipe.balance, fold)
        images, labels = self.survey.images[recipe.side], self.labels[frames]
        learner = make_learner(recipe, self.settings, self._shared)
        balancer.max_angle_deg = 0 if learner.rotates else recipe.rotation_deg
        classes = len(self.dataset.classes)
        balanced, seed = balancer.resample(images[frames], labels), self._seed(fold)
        if classes == 1 and not learner.rotates:  # a network varies its frames itself
            balanced = (
                np.concatenate([balanced[0], wandered(balanced[0], seed)]),
                np.tile(labels, 2),
            )
        fitted = learner.fit(*add_varied(*balanced, self.settings.augment, seed), classes, seed)
        weight = resolve(recipe, self.settings).novelty_weight or 0
        return Scorer.of(fitted, images, frames[labels == 0], classes, weight)

    def try_recipe(self, recipe: Candidate, on_fold: Callable[[int], None]) -> OutOfFold:
        scorers, parts = [], []
        for fold, split in enumerate(self.splits):
            on_fold(fold)
            scorer = self.fit(recipe, fold)
            scorers.append((split.test, scorer))
            parts.append(scorer.read(self.survey.images[recipe.side], split.test)[:3])
        indices = np.concatenate([split.test for split in self.splits])
        order = np.argsort(indices)
        margin, kind, novelty = (np.concatenate(each)[order] for each in zip(*parts, strict=True))
        return OutOfFold(recipe, indices[order], margin, kind, novelty, scorers)

    def _seed(self, fold: int | None) -> int:
        key = [self.settings.seed, 0 if fold is None else fold + 1]
        return int(np.random.SeedSequence(key).generate_state(1)[0] >> 1)
