"""CADA's first phase: which minority frames does a classifier keep missing?"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from meltwatch_training.arrays import Images, Ints, Reals
from meltwatch_training.data.splits import cap_classes
from meltwatch_training.learners.forest import Forest
from meltwatch_training.learners.polar import PolarFeatures

HELD_OUT_SHARE = 0.3
_MOST_PER_CLASS = 2000
_CHUNK = 4096


def polar_features(images: Images) -> Reals:
    polar = PolarFeatures.for_images(images)
    starts = range(0, len(images), _CHUNK)
    return np.vstack([polar(images[start : start + _CHUNK]) for start in starts])


def count_misses(
    features: Reals, labels: Ints, groups: NDArray[Any], splits: int, trees: int, seed: int
) -> tuple[Ints, Ints]:
    """How often each frame was missed, and how often it was tested, in random 70/30 splits.

    A miss is a frame of another class that a forest takes for class 0.
    """
    random = np.random.default_rng(seed)
    _, group_of = np.unique(groups, return_inverse=True)
    with_defects = np.unique(group_of[labels > 0])
    without = np.setdiff1d(group_of, with_defects)
    misses, tests = np.zeros((2, len(labels)), np.int64)
    for _ in range(splits):
        drawn = [
            random.permutation(part)[: max(1, round(HELD_OUT_SHARE * len(part)))]
            for part in (with_defects, without)
        ]
        held = np.isin(group_of, np.concatenate(drawn))
        tested, train = held & (labels > 0), np.flatnonzero(~held)
        if not len(train):
            continue
        train = train[cap_classes(labels[train], _MOST_PER_CLASS, random)]
        forest = Forest.grow(
            features[train], labels[train].clip(max=1), trees, int(random.integers(2**31))
        )
        misses[tested] += forest.classes[forest.votes(features[tested]).argmax(axis=1)] == 0
        tests[tested] += 1
    return misses, tests
