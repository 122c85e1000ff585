"""Splits that keep groups whole."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meltwatch_training.arrays import Ints


class Split(NamedTuple):
    """Indices of the frames to learn from, and of those to test on."""

    train: Ints
    test: Ints


def grouped_folds(labels: Ints, groups: NDArray[Any], folds: int, seed: int) -> list[Split]:
    """Up to `folds` splits that test each group once, with the classes spread evenly.

    A fold that holds every good frame, or every defect, keeps those on its training side, since
    nothing could be learned without them; they are then never tested. Good frames alone are
    cut into long stretches, so that few frames are tested beside their near-copies.
    """
    random = np.random.default_rng(seed)
    fold_of = _deal(labels, groups, folds, random) if labels.any() else _in_order(groups, folds)
    splits = []
    for fold in np.unique(fold_of):
        held = fold_of == fold
        for side in (labels == 0, labels > 0):
            if not (side & ~held).any():
                held &= ~side
        if held.any():
            splits.append(Split(np.flatnonzero(~held), np.flatnonzero(held)))
    return splits


def _in_order(groups: NDArray[Any], folds: int) -> Ints:
    _, first, group_of = np.unique(groups, return_index=True, return_inverse=True)
    return np.asarray(first.argsort().argsort() * folds // len(first))[group_of]


def _deal(labels: Ints, groups: NDArray[Any], folds: int, random: np.random.Generator) -> Ints:
    """Each frame's fold. scikit-learn's StratifiedGroupKFold refuses rare classes."""
    _, group_of = np.unique(groups, return_inverse=True)
    shares = np.zeros((group_of.max() + 1, labels.max() + 1))
    np.add.at(shares, (group_of, labels), 1 / np.bincount(labels)[labels])
    order = random.permutation(len(shares))
    order = order[np.argsort(-shares[order].max(axis=1), kind="stable")]
    filled = np.zeros((folds, shares.shape[1]))
    fold_of = np.empty(len(shares), np.int64)
    for group in order:
        fold_of[group] = np.argmin(filled @ shares[group] + 1e-9 * filled.sum(axis=1))
        filled[fold_of[group]] += shares[group]
    return fold_of[group_of]


def cap_classes(labels: Ints, most: int, random: np.random.Generator) -> Ints:
    """Sorted indices of at most `most` frames of each class, drawn at random."""
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return np.sort(np.concatenate([random.permutation(each)[:most] for each in members]))
