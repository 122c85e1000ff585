"""Frames and heat maps as pictures inside a page."""

import base64
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from meltwatch_models.frames import Floats, Frame
from meltwatch_training.arrays import Images

_SHOWN_PX = 176
_RED, _BLUE = (40, 60, 255), (255, 150, 40)
_FULL_HEAT = 0.5
"""Fainter heat maps, in log-odds, are drawn faint and not stretched into seeming decisive."""


@dataclass(frozen=True)
class Darkroom:
    """Develops all frames of a data set on one grey scale, so that they can be compared."""

    black: float
    white: float

    @classmethod
    def for_images(cls, images: Images) -> Self:
        black, white = np.quantile(images[:: 1 + len(images) // 200], [0.001, 0.9999])
        return cls(float(black), float(max(white, black + 1e-6)))

    def picture(self, frame: Frame, heat: Floats | None = None) -> str:
        """A data URL. Heat is red where it speaks for a defect, and blue where against."""
        scale = _SHOWN_PX / max(frame.shape)
        size = [max(1, round(side * scale)) for side in frame.shape[::-1]]
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        small = cv2.resize(frame.astype(np.float32), size, interpolation=method)
        shown = (255 * (small - self.black) / (self.white - self.black)).clip(0, 255)[..., None]
        if heat is not None:
            strength = cv2.resize(heat, size)[..., None] / max(np.abs(heat).max(), _FULL_HEAT)
            shown = shown + 0.7 * np.abs(strength) * (np.where(strength > 0, _RED, _BLUE) - shown)
        return _data_url(shown.astype(np.uint8))


def _data_url(picture: NDArray[np.uint8]) -> str:
    return (
        "data:image/jpeg;base64," + base64.b64encode(cv2.imencode(".jpg", picture)[1].data).decode()
    )
