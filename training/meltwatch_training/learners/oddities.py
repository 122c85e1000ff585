"""Made-up pools that are unlike any good one, so that a network also flags unlabelled kinds."""

import cv2
import numpy as np

from meltwatch_models.frames import Floats
from meltwatch_training.learners.flaws import add_flaws

_LOG_CONTRAST = 0.25, 0.5
_KNOTS = 4
_BEND = 0.06
"""How far a knot typically moves, as a share of the image's side."""


def make_odd(image: Floats, random: np.random.Generator) -> Floats:
    """A copy of a good (height, width) image that is spotted, glows otherwise, or is misshapen."""
    change = (_spot, _glow, _bend, _bend)[random.integers(4)]
    return change(image, random)


def _spot(image: Floats, random: np.random.Generator) -> Floats:
    spotted = image.copy()
    add_flaws(spotted[None], random)
    return spotted


def _glow(image: Floats, random: np.random.Generator) -> Floats:
    contrast = np.exp(random.choice([-1, 1]) * random.uniform(*_LOG_CONTRAST))
    return np.asarray(image.mean() + contrast * (image - image.mean()), np.float32)


def _bend(image: Floats, random: np.random.Generator) -> Floats:
    height, width = image.shape
    knots = random.normal(0, _BEND, (_KNOTS, _KNOTS, 2)) * (width, height)
    moves = cv2.resize(knots, (width, height), interpolation=cv2.INTER_CUBIC)
    rows, columns = np.indices(image.shape)
    x, y = np.asarray([columns + moves[..., 0], rows + moves[..., 1]], np.float32)
    return np.asarray(
        cv2.remap(image, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT), np.float32
    )
