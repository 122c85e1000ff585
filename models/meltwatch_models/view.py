"""The camera's view: where the pool lies in the picture, and how bright and sharp it looks.

A moved camera or a dirty window changes all frames alike. So the mean of a few frames is the
mean of the training frames again, only shifted, dimmed or blurred.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from meltwatch_models.frames import Floats, Frame, Size

STRETCH_S, STRETCH_FRAMES = 3.6, 24
"""A view is judged from this many frames, spread over this much laser-on time or more."""

_SEARCHED = 0.3
"""The largest shift that is looked for, as a share of the side."""
_SMOOTHING = 0.03
_REFINEMENT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-5)
_LEAST_MISMATCH, _MISMATCH_PER_BLUR = 0.06, 0.25
_CLIPPED = 0.98
_TINY = 1e-12


class ViewChange(BaseModel):
    """How a view differs from another. Shifts are shares of the picture's width and height."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    right: float = 0
    down: float = 0
    brightness: float = 1
    sharpness: float = 1

    @property
    def shift(self) -> float:
        return max(abs(self.right), abs(self.down))

    def __str__(self) -> str:
        """As in: 15% dimmer and moved 5% left."""

        def told(amount: float, less: str, more: str) -> list[str]:
            return [f"{abs(amount):.0%} {more if amount > 0 else less}"] * (abs(amount) > 0.005)

        moves = told(self.right, "left", "right") + told(self.down, "up", "down")
        parts = told(self.brightness - 1, "dimmer", "brighter")
        parts += told(self.sharpness - 1, "less sharp", "sharper")
        return " and ".join(parts + [f"moved {' and '.join(moves)}"] * bool(moves)) or "unchanged"

    def since(self, earlier: "ViewChange") -> "ViewChange":
        """This view as seen from another one, both given against the same reference."""
        return ViewChange(
            right=self.right - earlier.right,
            down=self.down - earlier.down,
            brightness=self.brightness / earlier.brightness,
            sharpness=self.sharpness / earlier.sharpness,
        )

    def undo(self, image: Frame) -> Frame:
        """A picture as it would have been without this change, blur apart. Edges are repeated."""
        height, width = image.shape
        back = np.array([[1, 0, -self.right * width], [0, 1, -self.down * height]])
        moved = cv2.warpAffine(image, back, (width, height), borderMode=cv2.BORDER_REPLICATE)
        return cv2.addWeighted(moved, 1 / self.brightness, moved, 0, 0)


class Correction(NamedTuple):
    """`rows @ image @ columns + fill` takes an image back to an earlier view."""

    rows: Floats
    columns: Floats
    fill: Floats

    def __call__(self, images: Floats) -> Floats:
        return self.rows @ (images @ self.columns) + self.fill


class ViewReference(BaseModel):
    """The mean good frame of the training, and how far stretches of good frames strayed from it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    picture: list[list[float]]
    detail: float = 1
    """A stretch's usual sharpness. It is over 1, since a mean of many frames is softer."""
    shift_wander: float = 0
    brightness_wander: float = 0
    sharpness_wander: float = 0
    usual_mismatch: float = 0

    @classmethod
    def from_stretches(cls, means: Sequence[Floats]) -> Self:
        """Describe the mean pictures of several stretches of good frames."""
        picture = np.mean(means, axis=0)
        plain = cls(picture=[[float(f"{each:.5g}") for each in row] for row in picture.tolist()])
        changes, mismatches = zip(*map(plain._compare, means), strict=True)
        detail = float(np.median([each.sharpness for each in changes])) or 1
        strays = [
            (each.shift, abs(each.brightness - 1), abs(each.sharpness / detail - 1), mismatch)
            for each, mismatch in zip(changes, mismatches, strict=True)
        ]
        shift, brightness, sharpness, mismatch = np.quantile(strays, 0.9, axis=0).tolist()
        return cls(
            picture=plain.picture,
            detail=detail,
            shift_wander=shift,
            brightness_wander=brightness,
            sharpness_wander=sharpness,
            usual_mismatch=mismatch,
        )

    @cached_property
    def image(self) -> Floats:
        return np.array(self.picture, np.float32)

    def correction(self, change: ViewChange, size: Size, seen_in: ViewChange) -> Correction:
        """Undoes `change`. What has left the picture is filled in as the view `seen_in` has it."""
        usual = (
            ViewChange()
            .since(seen_in)
            .undo(np.asarray(cv2.resize(self.image, (size.width, size.height)), np.float32))
        )
        rows, columns = map(_shifting, size, (change.down, change.right))
        down, across = map(_still_seen, size, (change.down, change.right))
        return Correction(
            rows * down[:, None] / np.float32(change.brightness),
            np.ascontiguousarray(columns.T * across),
            usual * (1 - down[:, None] * across),
        )

    def explain(self, picture: Floats) -> tuple[ViewChange, bool]:
        """The change that fits a mean picture best, and whether it accounts for that picture.

        It does not when the pool itself has changed, which is no matter of the optics.
        """
        change, mismatch = self._compare(picture)
        blurred = _MISMATCH_PER_BLUR * max(1 - change.sharpness, 0)
        return change, mismatch <= _LEAST_MISMATCH + 1.5 * self.usual_mismatch + blurred

    def _compare(self, picture: Floats) -> tuple[ViewChange, float]:
        """The change, and what it leaves unexplained, from 0 to 1."""
        height, width = picture.shape
        right, down = _find_shift(_smooth(self.image), _smooth(picture))
        moved = ViewChange(right=right / width, down=down / height)
        shared = _overlap(height, down), _overlap(width, right)
        # Half the shift on each side, so that interpolation softens both alike.
        half = ViewChange(right=-moved.right / 2, down=-moved.down / 2)
        then, now = half.undo(self.image)[shared], ViewChange().since(half).undo(picture)[shared]
        change = moved.model_copy(
            update={
                "brightness": _brightness(then, now),
                "sharpness": max(_sharpness(now) / _sharpness(then) / self.detail, _TINY),
            }
        )
        alike = cv2.matchTemplate(_smooth(now), _smooth(then), cv2.TM_CCOEFF_NORMED).item()
        return change, float(np.sqrt(1 - np.clip(alike, 0, 1) ** 2))


def _smooth(picture: Floats) -> Floats:
    sigma = _SMOOTHING * np.sqrt(picture.size)
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE))


def _find_shift(reference: Floats, picture: Floats) -> tuple[float, float]:
    """In pixels, right and down: the best whole shift, then refined."""
    margins = [int(_SEARCHED * side) for side in picture.shape]
    padded = np.pad(picture, [(each, each) for each in margins], "edge")
    likeness = cv2.matchTemplate(padded, reference, cv2.TM_CCOEFF_NORMED)
    if np.ptp(likeness) == 0:  # a flat picture is nowhere
        return 0.0, 0.0
    right, down = np.subtract(cv2.minMaxLoc(likeness)[3], margins[::-1]).tolist()
    with suppress(cv2.error):  # it gives up on pictures that have nothing in common
        warp: NDArray[np.float32] = np.array([[1, 0, right], [0, 1, down]], np.float32)
        cv2.findTransformECC(reference, picture, warp, cv2.MOTION_TRANSLATION, _REFINEMENT)
        if np.abs(warp[:, 2] - (right, down)).max() < 2:
            return float(warp[0, 2]), float(warp[1, 2])
    return right, down


def _overlap(side: int, shift: float) -> slice:
    edge = min(int(np.ceil(abs(shift) / 2)), (side - 1) // 2)
    return slice(edge, side - edge)


def _brightness(then: Floats, now: Floats) -> float:
    """The median ratio over the bright parts, without those that may be saturated."""
    usable = (then > 0) & (then < _CLIPPED * then.max()) & (now < _CLIPPED * now.max())
    if not usable.any():
        return max(float(now.mean()), _TINY) / max(float(then.mean()), _TINY)
    weights = (then[usable] - then.min()).astype(np.float64) ** 2 + _TINY
    ratio = np.quantile(now[usable] / then[usable], 0.5, weights=weights, method="inverted_cdf")
    return max(float(ratio), _TINY)


def _sharpness(picture: Floats) -> float:
    """The edges' steepness for their contrast. The Sobel filter keeps most noise out."""
    across, down = (cv2.norm(cv2.Sobel(picture, -1, *order)) for order in ((1, 0), (0, 1)))
    return (float(np.hypot(across, down)) + _TINY) / (float(picture.std()) + _TINY)


def _still_seen(side: int, share: float) -> Floats:
    """For each place along a side, how much of it is in the picture after a shift."""
    places = np.arange(side) + share * side
    return np.asarray(np.minimum(places + 1, side - places).clip(0, 1), np.float32)


def _shifting(side: int, share: float) -> Floats:
    places = (np.arange(side) + share * side).clip(0, side - 1)
    return np.asarray(np.maximum(1 - np.abs(places[:, None] - np.arange(side)), 0), np.float32)
