"""The training and test sets on which methods are compared, at each level of imbalance."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil

import numpy as np

from meltwatch_training.arrays import Ints
from meltwatch_training.data.dataset import Dataset
from meltwatch_training.data.splits import grouped_folds
from meltwatch_training.studies.frames import StudyFrames, require_frames, require_spread
from meltwatch_training.studies.settings import ComparisonSettings


@dataclass(frozen=True)
class Case:
    """Every method learns from `train`, and is judged on the untouched frames `test`."""

    repeat: int
    fold: int
    level: str
    train: Ints
    test: Ints
    seed: int


@dataclass(frozen=True)
class Design:
    ratios: Mapping[str, float | None]
    """Each level's good frames per defect. None takes all that there are."""
    most_good: int
    least_good: int
    least_defects: int
    """What every fold must have to learn from."""

    def check(self, dataset: Dataset, folds: int) -> None:
        needed = (ceil(n * folds / (folds - 1)) for n in (self.least_good, self.least_defects))
        require_frames(dataset.labels, next(needed), next(needed))

    def cases(self, frames: StudyFrames, settings: ComparisonSettings) -> list[Case]:
        cases, labels = [], frames.labels
        for repeat in range(settings.repeats):
            random = np.random.default_rng([settings.seed, repeat])
            splits = grouped_folds(labels, frames.groups, settings.folds, _seed(random))
            tests = [split.test[frames.representative[split.test]] for split in splits]
            require_spread(labels[[index for test in tests for index in test]], 1, 1, "to test on")
            for fold, ((train, _), test) in enumerate(zip(splits, tests, strict=True)):
                require_spread(labels[train], self.least_good, self.least_defects, "to learn from")
                # One order serves all levels, so that they differ only in how many they take.
                good, defects = (random.permutation(train[labels[train] == n]) for n in (0, 1))
                seed = _seed(random)
                cases += [
                    Case(repeat, fold + 1, level, self._draw(good, defects, ratio), test, seed)
                    for level, ratio in self.ratios.items()
                    if len(test)
                ]
        return cases

    def _draw(self, good: Ints, defects: Ints, ratio: float | None) -> Ints:
        """The largest training set of that ratio."""
        if ratio is not None:
            defects = defects[: int(min(len(good), self.most_good) / ratio + 1e-9)]
            good = good[: round(len(defects) * ratio)]
        return np.union1d(good, defects)


def _seed(random: np.random.Generator) -> int:
    return int(random.integers(2**31))
