"""The two axis projections of the polar image (Dasari et al., 2022), as one matrix."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from meltwatch_models.frames import Floats, Size
from meltwatch_training.arrays import Images
from meltwatch_training.export.graph import Graph

SECTORS, RINGS = 24, 24
_WEIGHT_SUM = 256
_LIMIT = 65535.0
_SUBPIXELS = 4


@cache
def polar_matrix(size: Size) -> Floats:
    """(pixels, sectors + rings): the mean along each ray and around each circle, times 256.

    The weights are whole numbers that add up to 256 in each column, so on 16-bit pixels every
    partial sum is exact in float32. No batch size or processor can then flip a tree's split.
    """
    height, width = size
    down, across = np.meshgrid(
        *(np.linspace(-1, 1, 2 * side * _SUBPIXELS + 1)[1::2] for side in size), indexing="ij"
    )
    pixel = np.arange(height * width).reshape(size).repeat(_SUBPIXELS, 0).repeat(_SUBPIXELS, 1)
    radius = np.hypot(down, across)
    sector = (np.arctan2(down, across) / (2 * np.pi) % 1 * SECTORS).astype(int)
    # The outermost ring takes in the corners.
    ring = np.minimum(radius * (RINGS - 1), RINGS - 1).astype(int)
    weights = np.zeros((height * width, SECTORS + RINGS))
    # A polar image samples densely near the centre, so a pixel's weight falls with its radius.
    density = 1 / np.maximum(radius, 1 / RINGS)
    np.add.at(weights, (pixel, sector), density)
    np.add.at(weights, (pixel, SECTORS + ring), density)
    running = np.cumsum(weights, axis=0)
    running = np.round(running / np.maximum(running[-1], 1e-12) * _WEIGHT_SUM)
    return np.asarray(np.diff(running, axis=0, prepend=0), np.float32)


@dataclass(frozen=True)
class PolarFeatures:
    """Exact polar projections. `gain` first turns fractional pixels into whole numbers."""

    gain: float | None

    @classmethod
    def for_images(cls, images: Images) -> Self:
        if images.dtype in (np.uint8, np.uint16):
            return cls(None)
        peak = max(float(images.max()), -float(images.min()), 1e-30)
        return cls(float(2 ** np.floor(np.log2(_LIMIT / 2 / peak))))

    def __call__(self, images: Images) -> Floats:
        pixels = images.reshape(len(images), -1).astype(np.float32)
        if self.gain is not None:
            pixels = np.round(pixels * np.float32(self.gain)).clip(-_LIMIT, _LIMIT)
        return pixels @ polar_matrix(Size(*images.shape[1:]))

    def write(self, graph: Graph, image: str) -> str:
        pixels = graph.op("Flatten", image)
        if self.gain is not None:
            whole = graph.op("Round", graph.op("Mul", pixels, self.gain))
            pixels = graph.op("Clip", whole, -_LIMIT, _LIMIT)
        return graph.op("MatMul", pixels, polar_matrix(graph.size))
