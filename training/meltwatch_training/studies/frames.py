"""A data set as the studies use it: read once, grouped, and small enough to send to workers."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_training.arrays import Images, Ints, Mask, Names, Progress
from meltwatch_training.data.dataset import Dataset
from meltwatch_training.data.grouping import group_frames
from meltwatch_training.data.splits import cap_classes
from meltwatch_training.data.survey import survey
from meltwatch_training.fitting.validation import BASE_SIDE, MOST_PER_FIT

_MOST_BYTES = 1_500_000_000


@dataclass(frozen=True)
class StudyFrames:
    images: dict[int, Images]
    """By nominal side. `BASE_SIDE` is always there."""
    kinds: Ints
    classes: tuple[str, ...]
    groups: Names
    mistakes: Mask
    representative: Mask
    fingerprint: str
    description: str

    @classmethod
    def read(cls, dataset: Dataset, sides: Collection[int], progress: Progress) -> Self:
        """Prepare the frames for each of `sides`. A large data set is sampled, class by class."""
        sides, total, first = {BASE_SIDE, *sides}, len(dataset), dataset.examples[0].read()
        frame_bytes = first.itemsize * sum(min(2 * side**2, first.size) for side in sides)
        most = min(MOST_PER_FIT, _MOST_BYTES // frame_bytes) // len(dataset.classes)
        dataset = dataset.subset(cap_classes(dataset.labels, most, np.random.default_rng(0)))
        found, kinds = survey(dataset, sides, progress), dataset.labels
        grouping = group_frames(found.images[BASE_SIDE], kinds, dataset.groups, found.digests)
        mistakes = np.array([example.mistake for example in dataset.examples])
        facts = (found.digests, kinds, grouping.names, mistakes, dataset.representative)
        counts = zip(np.bincount(kinds).tolist(), dataset.classes, strict=True)
        description = (
            f"{len(dataset):,} {'simulated ' if dataset.capture.simulated else ''}frames "
            f"({', '.join(f'{count:,} {name}' for count, name in counts)})"
            f"{f', drawn from {total:,}' if len(dataset) < total else ''}, "
            f"split by {grouping.basis}."
        )
        # A file-backed array cannot be sent to another process.
        copies = {found.preparations[side]: np.array(found.images[side]) for side in sides}
        return cls(
            {side: copies[found.preparations[side]] for side in sides},
            kinds,
            dataset.classes,
            grouping.names,
            mistakes,
            dataset.representative,
            hashlib.sha256(b"".join(each.tobytes() for each in facts)).hexdigest(),
            description,
        )

    @property
    def labels(self) -> Ints:
        """0 for good and 1 for any defect, as in all three papers."""
        return self.kinds.clip(max=1)


def require_frames(labels: Ints, good: int, defects: int, aside: str = "") -> None:
    """Refuse a data set that is too small, saying how many frames it needs."""
    has_good, has_defects = int(np.sum(labels == 0)), int(np.sum(labels > 0))
    if has_good < good or has_defects < defects:
        lacking = {"good": good - has_good, "defect": defects - has_defects}
        remedy = " and ".join(f"{count} {name}" for name, count in lacking.items() if count > 0)
        hint = "" if has_good else ", or name the good class with --good"
        raise InputError(
            f"this study needs at least {good} good frames and {defects} with a defect{aside}, "
            f"but the data has {has_good} and {has_defects}; add {remedy} frames{hint}"
        )


def require_spread(labels: Ints, good: int, defects: int, purpose: str) -> None:
    """Refuse one side of a split that whole groups have left too small."""
    for name, count, least in zip(
        ("good", "defect"), np.bincount(labels, minlength=2), (good, defects), strict=True
    ):
        if count < least:
            raise InputError(
                f"a split that keeps groups whole leaves {count} {name} frames {purpose}, but "
                f"this study needs {least}; add {least - count} or more from other layers or runs"
            )
