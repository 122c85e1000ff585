"""False colours: recognising them, and turning them back into values."""

from functools import lru_cache
from typing import Annotated, Literal, TypeAlias

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from meltwatch_models.formats.pages import Picture

PaletteName: TypeAlias = Literal[
    "jet", "turbo", "rainbow", "hsv", "parula", "hot", "inferno", "magma", "plasma", "viridis"
]
_Colour: TypeAlias = Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")]

_NOT_RISING: tuple[PaletteName, ...] = ("jet", "turbo", "rainbow", "hsv")
_SAMPLE_SIDE = 48
_VIVID = 80
_NEAR = 24


class Palette(BaseModel):
    """The colour bar of false-colour frames."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    colours: PaletteName | Annotated[tuple[_Colour, ...], Field(min_length=2, max_length=1024)]
    """A name, or evenly spaced colours from the lowest value to the highest."""
    range: tuple[float, float] = (0, 255)
    """The values at the bar's two ends."""

    def values(self, rgb: Picture) -> Picture:
        """Each pixel's value, by the nearest colour of the bar."""
        rgb = rgb[..., :3] >> 8 if rgb.dtype == np.uint16 else rgb[..., :3]
        codes = rgb.astype(np.int32) @ np.array([2**16, 2**8, 1], np.int32)
        distinct, where = np.unique(codes, return_inverse=True)
        bar = _bar(self.colours)
        steps, _ = _nearest(distinct[:, None] >> np.array([16, 8, 0]) & 255, bar)
        return np.linspace(*self.range, len(bar), dtype=np.float32)[steps][where]


def is_false_colour(rgb: Picture) -> bool:
    """Whether a picture is drawn in a palette whose grey would not rise with its values.

    Such a picture is vivid almost everywhere. It follows a known bar, or has so few colours,
    in such different hues, that no camera took it.
    """
    step = max(1, min(rgb.shape[:2]) // _SAMPLE_SIDE)
    pixels = rgb[::step, ::step, :3].reshape(-1, 3)
    if rgb.dtype != np.uint8 or (np.ptp(pixels, axis=1) >= _VIVID).mean() < 0.6:
        return False
    if any((_nearest(pixels, _bar(name))[1] <= _NEAR).mean() > 0.9 for name in _NOT_RISING):
        return True
    distinct = np.unique(pixels, axis=0)
    return len(distinct) <= 256 and len(set(distinct.argmax(axis=1))) == 3


@lru_cache(16)
def _bar(colours: str | tuple[str, ...]) -> Picture:
    if isinstance(colours, str):
        return _named_bar(colours)
    given = np.array([list(bytes.fromhex(colour[1:])) for colour in colours])
    places = np.linspace(0, len(given) - 1, max(256, len(given)))
    return np.column_stack([np.interp(places, range(len(given)), each) for each in given.T])


def _named_bar(name: str) -> Picture:
    ramp = np.arange(256, dtype=np.uint8)
    bar = cv2.applyColorMap(ramp, getattr(cv2, f"COLORMAP_{name.upper()}")).reshape(-1, 3)
    # Thermal cameras' rainbows run from blue to red; OpenCV's runs the other way.
    return bar[::-1, ::-1] if name == "rainbow" else bar[:, ::-1]


def _nearest(colours: Picture, bar: Picture) -> tuple[Picture, Picture]:
    """For each colour, the nearest step of the bar and its distance."""
    distances, steps = cv2.batchDistance(
        colours.astype(np.float32), bar.astype(np.float32), cv2.CV_32F, K=1
    )
    return steps[:, 0], distances[:, 0]
