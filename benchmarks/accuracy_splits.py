"""The splits of the accuracy benchmark. Every method gets the same ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from meltwatch_training import Dataset, load_dataset
from meltwatch_training.data.grouping import group_frames
from meltwatch_training.data.splits import grouped_folds
from meltwatch_training.data.survey import survey

FOLDERS = {
    "ded": "ded-porosity",
    "castings-14": "casting",
    "castings-35": "casting",
    "tiles": "magnetic-tile",
}
UNSEEN_TILES = "crack"


@dataclass(frozen=True)
class Case:
    """One training, and the frames that test it."""

    task: str
    seed: int
    fold: int
    train: Dataset
    test: Dataset


def cases(root: Path, task: str, seed: int) -> Iterator[Case]:
    dataset = load_dataset(root / FOLDERS[task])
    if task == "ded":
        layers = np.array([int(each.group.removeprefix("layer ")) for each in dataset.examples])
        splits = [(layers // 2 % 5 != fold, layers // 2 % 5 == fold) for fold in range(5)]
    elif task == "tiles":
        splits = [_tiles(dataset, _look_alikes(root / FOLDERS[task]), seed)]
    else:
        splits = [_castings(dataset, int(task.removeprefix("castings-")), seed)]
    for fold, (train, test) in enumerate(splits):
        yield Case(task, seed, fold, dataset.subset(train), dataset.subset(test))


def _castings(dataset: Dataset, defects: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """70 good and some defective images at random; the test is the rest, less the reserve.

    Images whose number divides by three were used to develop the learners, so none is tested on.
    """
    random, train = np.random.default_rng(seed), np.zeros(len(dataset), bool)
    for label, count in enumerate((70, defects)):
        train[random.choice(np.flatnonzero(dataset.labels == label), count, replace=False)] = True
    numbers = np.array([int(Path(each.name).stem.split("_")[-1]) for each in dataset.examples])
    return train, ~train & (numbers % 3 != 0)


def _tiles(dataset: Dataset, groups: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Two thirds of the tiles without cracks; the test is the other good tiles, and all cracks."""
    unseen = dataset.labels == dataset.classes.index(UNSEEN_TILES)
    held = np.zeros(len(dataset), bool)
    held[grouped_folds(dataset.labels, groups, 3, seed)[seed % 3].test] = True
    return ~held & ~unseen, unseen | (held & (dataset.labels == 0))


@cache
def _look_alikes(folder: Path) -> np.ndarray:
    """A group for each tile's exposures, which no id ties together."""
    dataset = load_dataset(folder)
    frames = survey(dataset, [64])
    return group_frames(
        frames.images[64], dataset.labels, np.full(len(dataset), ""), frames.digests
    ).names
