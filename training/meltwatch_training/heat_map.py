"""What a model looked at: how much its score falls when each part of a frame is smoothed over."""

from collections.abc import Callable

import cv2
import numpy as np

from meltwatch_models.frames import Floats, Frame
from meltwatch_models.model import Model
from meltwatch_training.arrays import Reals

_CELLS = 12
_NUDGE = 0.25
"""Parts are only partly smoothed: a fully smoothed part is itself unusual, and raises the score."""
_BATCH = 24
_TINY = 1e-30


def heat_map(model: Model, frame: Frame) -> Floats:
    """An array of the frame's shape, in log-odds: above 0 where the frame speaks for a defect.

    It works for every learner and needs only the model file, at the cost of 145 inferences.
    """

    def margins(images: Floats) -> Reals:
        outputs = model.infer(images)
        if outputs.probabilities is None:
            unusual = outputs.score if outputs.novelty is None else outputs.novelty
            return np.asarray(np.log(unusual + _TINY))
        good, defect = outputs.probabilities[:, 0], outputs.probabilities[:, 1:].sum(axis=1)
        return np.asarray(np.log(defect + _TINY) - np.log(good + _TINY))

    model.check([frame])
    preparation = model.info.preparation
    heat = np.zeros(frame.shape, np.float32)
    seen = heat[preparation.crop_of(frame)]
    seen[:] = cv2.resize(occlusion(margins, preparation.apply([frame])[0]), seen.shape[::-1])
    return heat


def occlusion(margins: Callable[[Floats], Reals], image: Floats) -> Floats:
    """The heat map of one prepared image, for any function from images to log-odds."""
    nudge = _NUDGE * (cv2.GaussianBlur(image, (0, 0), max(image.shape) / _CELLS / 2) - image)
    down, across = (_bumps(side) for side in image.shape)
    masks = (down[:, None, :, None] * across[None, :, None, :]).reshape(-1, *image.shape)
    whole = margins(image[None])
    falls = [
        (whole - margins(image + masks[start : start + _BATCH] * nudge)) / _NUDGE
        for start in range(0, len(masks), _BATCH)
    ]
    return np.asarray(np.tensordot(np.concatenate(falls), masks, 1) / masks.sum(axis=0), np.float32)


def _bumps(side: int) -> Floats:
    """(cells, side): overlapping windows, soft so that they add no edge that looks like a flaw."""
    distance = (np.arange(side) + 0.5) * _CELLS / side - (np.arange(_CELLS)[:, None] + 0.5)
    return np.asarray(np.exp(-((distance / 0.9) ** 4)), np.float32)
