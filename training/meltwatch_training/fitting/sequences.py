"""What the good frames tell as a sequence in time: how long it is, and how it wanders."""

import numpy as np
from scipy.stats import rankdata

from meltwatch_models.view import STRETCH_FRAMES, STRETCH_S, ViewChange, ViewReference
from meltwatch_training.arrays import Images, Ints, Reals
from meltwatch_training.data.dataset import Dataset
from meltwatch_training.fitting.thresholds import count_outliers, top

_WANDER_SHIFT, _WANDER_BRIGHTNESS = 0.035, 0.12
_DISTINCT_PER_S = 25
"""Frames closer than this are near-copies, which make a reference no longer."""
_UNSEEN_SPREAD, _MOST_ALLOWANCE = 20, 2.5
_LEAST_STRETCHES, _MOST_STRETCHES, _MOST_PER_STRETCH = 4, 100, 100
_HIGH_SHARE = 0.1
_LEAST_CORRELATION = 0.1


def spacing_s(dataset: Dataset, which: Ints) -> float | None:
    """The usual time between these frames, which a cell's samples have, or the frame rate gives."""
    times_s = [t_s for index in which.tolist() if (t_s := dataset.examples[index].t_s) is not None]
    if len(times_s) > max(1, len(which) / 2):
        return float(np.median(np.abs(np.diff(times_s)))) or None
    return 1 / dataset.capture.fps if dataset.capture.fps else None


def wandered(images: Images, seed: int) -> Images:
    """The images as a camera might show them on another day: a little moved, dimmer or brighter."""
    draws = np.random.default_rng(seed).uniform(-1, 1, (len(images), 3))
    views = (
        ViewChange(right=right, down=down, brightness=1 + gain)
        for right, down, gain in draws * (_WANDER_SHIFT, _WANDER_SHIFT, _WANDER_BRIGHTNESS)
    )
    return np.stack([view.undo(image) for view, image in zip(views, images, strict=True)])


def later_novelty(held_out: Reals, learned: Reals, spacing: float | None) -> float:
    """By what factor later good frames may be more unusual than the `held_out` ones.

    A process drifts: as held-out stretches lie beyond the `learned` frames, so later ones lie
    beyond those. And a short reference lacks the rarer good frames, so its top hundredth is taken
    to reach at least twice its median with 400 distinct frames, and 1.2 times with 10,000.
    """
    usual = float(np.median(held_out)) + 1e-6
    high = top(held_out, 0.01, count_outliers(held_out)) + 1e-6
    distinct = len(held_out) * min(1.0, _DISTINCT_PER_S * (spacing or 1))
    drift = max(usual / (float(np.median(learned)) + 1e-6), 1)
    rare = max((1 + _UNSEEN_SPREAD / distinct**0.5) * usual / high, 1)
    return float(min(drift * rare, _MOST_ALLOWANCE))


def burst_length(scores: Reals) -> float:
    """How many frames in a row a high score of good frames tends to last.

    It is the integrated autocorrelation of being among the highest tenth.
    """
    high = rankdata(scores) > (1 - _HIGH_SHARE) * len(scores)
    if not high.any():
        return 1.0
    centred = high - high.mean()
    length = 1.0
    for lag in range(1, min(len(scores) // 4, 5000)):
        correlation = float(centred[lag:] @ centred[:-lag] / (centred @ centred))
        if correlation < _LEAST_CORRELATION:
            break
        length += 2 * correlation
    return length


def view_reference(
    images: Images, good: Ints, spacing: float | None, burst: float
) -> ViewReference:
    """From stretches about as long as those that the monitor compares with it.

    Frames with short bursts may be a thin sample of a long time, so fewer of them make a stretch.
    """
    at_most = STRETCH_S / (spacing or np.inf)
    length = max(STRETCH_FRAMES, min(STRETCH_FRAMES * (burst - 1), at_most))
    stretches = np.array_split(good, min(len(good), max(_LEAST_STRETCHES, int(len(good) / length))))
    return ViewReference.from_stretches(
        [
            images[each[:: 1 + len(each) // _MOST_PER_STRETCH]].mean(axis=0, dtype=np.float32)
            for each in stretches[:: 1 + len(stretches) // _MOST_STRETCHES]
        ]
    )
