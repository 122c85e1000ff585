"""Frames of any bit depth as pictures for people."""

import base64
from collections.abc import Iterable
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from meltwatch_models.frames import Floats, Frame
from meltwatch_stream.judging.picture import measure_levels

MAX_SIDE = 640
_GAMMA = 0.8
_HEAT_RGB = np.array([0, 229, 255], np.float32)
# Given the map's name instead, OpenCV works this table out anew for every picture.
_INFERNO = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_INFERNO).reshape(256, 3)

Picture = NDArray[np.uint8]


def shrunk(frame: Frame, side: int = MAX_SIDE) -> Floats:
    values = np.nan_to_num(frame.astype(np.float32), posinf=0, neginf=0)
    height, width = frame.shape
    if (factor := side / max(height, width)) >= 1:
        return values
    size = max(1, round(width * factor)), max(1, round(height * factor))
    return np.asarray(cv2.resize(values, size, interpolation=cv2.INTER_AREA), np.float32)


def peak(frame: Frame) -> float:
    """The brightest that the pool gets; a hot pixel does not count."""
    return float(measure_levels(shrunk(frame)[None]).core[0])


def false_colour(frame: Frame, white: float | None = None, side: int = MAX_SIDE) -> Picture:
    """From black at the background, through red, to pale yellow at `white`.

    Frames that are to be compared need the same `white`, or a dim pool would look like any other.
    """
    grey = (_tones(shrunk(frame, side), white or peak(frame)) * 255).astype(np.uint8)
    return np.asarray(_INFERNO.take(grey, axis=0), np.uint8)


def on_one_scale(frames: list[Frame]) -> list[Picture]:
    """False colours with one black and one white, so that a hotter background shows as well."""
    black = min(float(frame.mean(axis=1).min()) for frame in frames)
    span = max(max(map(peak, frames)) - black, 1e-6)
    greys = (255 * ((frame - black) / span).clip(0, 1) ** _GAMMA for frame in frames)
    return [np.asarray(_INFERNO.take(grey.astype(np.uint8), axis=0), np.uint8) for grey in greys]


def heat_over(frame: Frame, heat: Floats, white: float | None = None) -> Picture:
    """The frame in grey, tinted blue where `heat`, from 0 to 1 across the frame, is high."""
    grey = _tones(shrunk(frame), white or peak(frame))[..., None] * 170
    weight = 0.85 * cv2.resize(heat, grey.shape[1::-1]).clip(0, 1)[..., None]
    return np.asarray(grey * (1 - weight) + _HEAT_RGB[::-1] * weight, np.uint8)


def svg_path(edges: Iterable[NDArray[np.float64]]) -> str:
    """Closed lines through (x, y) points."""
    return "".join("M" + " ".join(f"{x:g},{y:g}" for x, y in edge) + "z" for edge in edges)


def encoded(picture: Picture, kind: Literal["png", "jpeg"]) -> bytes:
    return cv2.imencode(f".{kind}", picture)[1].tobytes()


def data_url(picture: Picture) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encoded(picture, "jpeg")).decode()


def _tones(values: Floats, white: float) -> Floats:
    black = float(values.mean(axis=1).min())
    span = max(white - black, 1e-6)
    return np.asarray(((values - black) / span).clip(0, 1) ** _GAMMA, np.float32)
