"""Training batches for networks: every frame, good or not, is varied afresh each time."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from meltwatch_models.frames import Floats, Size
from meltwatch_training.arrays import Images
from meltwatch_training.export.graph import Graph

_ZOOM = 0.07
_SHIFT = 0.04
_LEVEL_SAMPLE = 500


@dataclass(frozen=True)
class PixelScale:
    """The pixel statistics that map a data set to about zero mean and unit spread."""

    mean: float
    spread: float
    flicker: float
    """How much good frames differ in brightness, in spreads."""

    @classmethod
    def of(cls, good: Images) -> Self:
        sample = good[:: 1 + len(good) // _LEVEL_SAMPLE].astype(np.float32)
        spread = float(sample.std()) or 1.0
        return cls(float(sample.mean()), spread, float(sample.mean(axis=(1, 2)).std()) / spread)

    def standardise(self, images: Images) -> Floats:
        return (images.astype(np.float32) - np.float32(self.mean)) * np.float32(1 / self.spread)

    def write(self, graph: Graph, image: str) -> str:
        return graph.op("Mul", graph.op("Sub", image, self.mean), 1 / self.spread)


@dataclass(frozen=True)
class Variation:
    """Random turns, zooms, shifts and lighting.

    Lighting varies as much as it does among the good frames: hardly at all for a pyrometer, whose
    values are temperatures. A range of ±180° says that frames have no direction, so they are
    mirrored too.
    """

    levels: PixelScale
    rotation_deg: float
    random: np.random.Generator

    def warp(self, images: Images, window: Size | None = None) -> Floats:
        """Standardised and moved copies; with `window`, only a random part of each."""
        count, height, width = images.shape
        angle = np.radians(self.rotation_deg) * self.random.uniform(-1, 1, count)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]).T
        stretch = 1 + _ZOOM * self.random.uniform(-1, 1, (count, 1, 2))
        if self.rotation_deg == 180:
            stretch[:, 0, 0] *= self.random.choice([-1, 1], count)
        whole = np.array([width, height])
        part = whole if window is None else np.array([window.width, window.height])
        freedom = _SHIFT * whole + (whole - part) / 2
        linear = turn * stretch
        target = (part - 1) / 2 + freedom * self.random.uniform(-1, 1, (count, 2))
        matrices = np.dstack([linear, target - linear @ ((whole - 1) / 2)])
        moved = [
            cv2.warpAffine(image, matrix, part.tolist(), borderMode=cv2.BORDER_REFLECT)
            for image, matrix in zip(self.levels.standardise(images), matrices, strict=True)
        ]
        return np.stack(moved, dtype=np.float32)

    def relight(self, batch: Floats) -> Floats:
        gain, offset = self.random.normal(0, self.levels.flicker, (2, len(batch), 1, 1))
        return np.asarray(batch * np.exp(gain / 2).astype(np.float32) + offset.astype(np.float32))
