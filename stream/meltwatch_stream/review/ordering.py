"""Which frames would teach a model most."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from meltwatch_models.frames import Floats
from meltwatch_models.model import Model

T = TypeVar("T")

SAMPLE_EVERY = 4
"""One item in this many comes from the random sample, whatever its score."""

_FLOOR = 0.05
"""A frame that the model is sure of still counts this much, if it is like nothing labelled."""


def most_instructive(
    model: Model | None,
    threshold: float | None,
    images: Floats,
    known: Floats,
    count: int,
    disputed: Sequence[int] = (),
) -> list[int]:
    """The best `count` of the prepared `images`, beside the `known` ones that have labels."""
    size, together = len(images), np.concatenate([images, known])
    if model is None:
        worth, points = np.ones(size, np.float32), together.reshape(len(together), -1)
    else:
        outputs = [model.infer(part) for part in np.array_split(together, 1 + len(together) // 64)]
        scores = np.concatenate([each.score for each in outputs])[:size]
        worth = doubt(scores, model.info.threshold if threshold is None else threshold)
        worth[list(disputed)] = 2
        points = np.concatenate([each.embedding for each in outputs])
    return teaching_order(worth, points[:size], points[size:], count)


def mix_in_sample(taught: Sequence[T], sample: Sequence[T], count: int) -> list[T]:
    """The first `count` of a queue that draws on both, and on either once the other has run out."""
    taught, sample, queue = list(taught), list(sample), []
    for place in range(1, min(count, len(taught) + len(sample)) + 1):
        due = sample and (place % SAMPLE_EVERY == 0 or not taught)
        queue.append((sample if due else taught).pop(0))
    return queue


def doubt(scores: Floats, threshold: float) -> Floats:
    """1 at the threshold, and falling with the odds on either side.

    Above it the fall is slower, since defects are scarce and each teaches more than a good frame.
    """
    odds = _logit(scores.astype(np.float64)) - _logit(np.array(threshold))
    return np.asarray(np.exp(np.where(odds < 0, odds, -odds / 4)), np.float32)


def teaching_order(worth: Floats, embeddings: Floats, known: Floats, count: int) -> list[int]:
    """Pick `count` frames, each time the one with the most `worth` times distance.

    The distance is from the nearest of those picked and of the `known`, labelled embeddings. So
    a near-copy of a frame that is already in hand comes last, however doubtful it is.
    """
    if not len(worth):
        return []
    spread = np.vstack([embeddings, known]).std(axis=0)
    scale = 1 / (spread + 0.1 * spread.mean() + 1e-9)
    points = embeddings * scale
    lengths = np.square(points).sum(axis=1)

    def distances(others: Floats) -> Floats:
        squares = lengths[:, None] - 2 * points @ others.T + np.square(others).sum(axis=1)
        return np.asarray(np.sqrt(squares.min(axis=1).clip(0)))

    nearest = distances(known * scale) if len(known) else np.full(len(worth), np.inf)
    nearest = nearest.clip(max=2 * np.sqrt(points.shape[1]))  # or one freak frame would lead
    picked: list[int] = []
    for _ in range(min(count, len(worth))):
        merit = (worth + _FLOOR) * nearest
        merit[picked] = -1
        picked.append(int(merit.argmax()))
        nearest = np.minimum(nearest, distances(points[picked[-1:]]))
    return picked


def _logit(share: np.ndarray) -> np.ndarray:
    share = share.clip(1e-6, 1 - 1e-6)
    return np.asarray(np.log(share / (1 - share)))
