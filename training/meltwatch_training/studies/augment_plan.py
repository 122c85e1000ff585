"""The augmentation study's protocol: its three-way split, and its random pipelines."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_training.arrays import Ints
from meltwatch_training.data.dataset import Dataset
from meltwatch_training.data.splits import grouped_folds
from meltwatch_training.settings import AUGMENTATIONS
from meltwatch_training.studies.frames import StudyFrames, require_frames, require_spread

_FOLDS = 5
_LEAST_GOOD, _LEAST_DEFECTS, _LEAST_HELD_OUT = 25, 10, 5
_RESERVED = 2


@dataclass(frozen=True)
class Pipeline:
    """Comma-separated augmentations. Number 0 is the baseline, which has none."""

    number: int
    training: str
    reserved: str
    seed: int

    def uses(self, name: str) -> bool:
        return name in self.training.split(",")


def draw_pipelines(count: int, seed: int) -> list[Pipeline]:
    """The baseline, then pipelines that reserve two for testing and toss a coin for each other."""
    pipelines = [Pipeline(0, "", "", seed)]
    for number in range(1, count + 1):
        random = np.random.default_rng([seed, number])
        reserved, others = np.split(random.permutation(AUGMENTATIONS), [_RESERVED])
        used = others[random.random(len(others)) < 0.5]
        names = (",".join(sorted(each)) for each in (used, reserved))
        pipelines.append(Pipeline(number, next(names), next(names), int(random.integers(2**31))))
    return pipelines


def choose_held_out(dataset: Dataset, wish: str | None) -> str | None:
    """The kind that is never learned: by default the rarest that is large enough, of several."""
    labels = dataset.labels
    counts = {kind: int(np.sum(labels == n)) for n, kind in enumerate(dataset.classes) if n}
    if wish is None:
        enough = [kind for kind, count in counts.items() if count >= _LEAST_HELD_OUT]
        kind = min(enough, key=counts.__getitem__) if len(enough) > 1 else None
    elif (kind := wish.casefold()) not in counts:
        raise InputError(f"--hold-out is '{wish}', but the kinds of defect are {', '.join(counts)}")
    elif counts[kind] < _LEAST_HELD_OUT:
        raise InputError(
            f"a held-out kind needs at least {_LEAST_HELD_OUT} frames, but {kind} has "
            f"{counts[kind]}; add {_LEAST_HELD_OUT - counts[kind]}, or hold out another"
        )
    learned = labels[labels != dataset.classes.index(kind)] if kind else labels
    require_frames(learned, _LEAST_GOOD, _LEAST_DEFECTS, f" other than {kind}" if kind else "")
    return kind


@dataclass(frozen=True)
class Parts:
    """About 60, 20 and 20% of the frames, by whole groups, and all of the held-out kind."""

    train: Ints
    validation: Ints
    test: Ints
    held_out: Ints

    @classmethod
    def of(cls, frames: StudyFrames, held_out: str | None, seed: int) -> Self:
        held = np.array(frames.classes)[frames.kinds] == held_out
        rest, labels = np.flatnonzero(~held), frames.labels
        folds = [
            rest[split.test]
            for split in grouped_folds(frames.kinds[rest], frames.groups[rest], _FOLDS, seed)
        ]
        # A layer full of defects is better learned from than left to dominate a small test.
        usable = [
            fold for fold in folds if len(set(labels[fold][frames.representative[fold]])) == 2
        ]
        if len(usable) < 2:
            raise InputError(
                "this study needs good and defect frames in at least 3 groups, to learn from, to "
                "validate on and to test on; add frames of both from other layers or runs"
            )
        validation, test = sorted(usable, key=lambda fold: labels[fold].sum())[:2]
        train = np.setdiff1d(rest, np.r_[validation, test])
        require_spread(labels[train], _LEAST_GOOD // 2, _LEAST_DEFECTS // 2, "to learn from")
        fair = frames.representative
        return cls(train, validation[fair[validation]], test[fair[test]], np.flatnonzero(held))
