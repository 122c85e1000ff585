"""Taking the ordinary wander of position and brightness out of a picture, and shrinking it."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from meltwatch_models.frames import Floats, Size
from meltwatch_training.arrays import Images, Reals
from meltwatch_training.export.graph import Graph

MOST_SHIFT, MOST_GAIN = 0.07, 1.25
"""A pool that lies further off, as a share of the side, or is brighter or dimmer by a larger
factor, keeps the excess. So a pool that jumps away or goes dim still looks wrong."""

_COARSE_SIDE, _SIDE = 25, 20
_SHIFTS = np.linspace(-MOST_SHIFT, MOST_SHIFT, 9)
_STEP = float(_SHIFTS[1] - _SHIFTS[0])
_SAMPLE, _CHUNK = 1000, 1024
_FLAT = 1e-12


@dataclass(frozen=True)
class Alignment:
    """Moves the bright part of each picture to where good frames have it, at their brightness."""

    size: Size
    scale: float
    """One over the mean size of a usual good frame's pixels, which may be negative."""
    centre: Floats
    """Where that frame's bright part lies: (down, across), as shares of the sides."""

    @classmethod
    def fit(cls, good: Images) -> Self:
        sample, size = good[:: 1 + len(good) // _SAMPLE], Size(*good.shape[1:])
        level = float(np.median(np.abs(sample).mean(axis=(1, 2), dtype=np.float64)))
        unplaced = cls(size, 1 / (level or 1), np.zeros(2, np.float32))
        return cls(size, unplaced.scale, np.median(unplaced._locate(sample)[2], axis=0))

    def __call__(self, images: Images) -> Floats:
        """(n, about 400) pixels, of the order of 1."""
        starts = range(0, len(images), _CHUNK)
        return np.vstack([self._align(images[start : start + _CHUNK]) for start in starts])

    def _locate(self, images: Images) -> tuple[Floats, Floats, Floats]:
        """Coarse pictures, their means, and the centres of their bright parts."""
        down, across = self._shrinking()
        coarse = down @ (images.astype(np.float32) @ across.T)
        pixels = coarse.reshape(len(coarse), -1)
        mean = pixels.mean(axis=1, keepdims=True)
        moments = (np.maximum(pixels - mean, 0) ** 4 + _FLAT) @ _moments(Size(*coarse.shape[1:]))
        return coarse, mean, moments[:, :2] / moments[:, 2:]

    def _align(self, images: Images) -> Floats:
        coarse, mean, centre = self._locate(images)
        shift = (centre - self.centre).clip(-MOST_SHIFT, MOST_SHIFT)
        blend = np.maximum(1 - np.abs(shift[..., None] - _SHIFTS) / _STEP, 0).astype(np.float32)
        down, across = (
            np.tensordot(blend[:, axis], table, 1) for axis, table in enumerate(self._shifting())
        )
        moved = (down @ coarse @ across.mT).reshape(len(images), -1)
        return np.asarray(moved / mean.clip(1 / MOST_GAIN, MOST_GAIN), np.float32)

    def write(self, graph: Graph, image: str) -> str:
        down, across = self._shrinking()
        coarse = graph.op("MatMul", graph.op("MatMul", down, image), across.T)
        pixels = graph.op("Flatten", coarse)
        moments = _moments(Size(len(down), len(across)))
        mean = graph.op("MatMul", pixels, moments[:, 2:] / len(moments))
        weights = graph.op("Relu", graph.op("Sub", pixels, mean))
        for _ in range(2):
            weights = graph.op("Mul", weights, weights)
        sums = graph.op("Gemm", weights, moments, _FLAT * moments.sum(axis=0))
        places, mass = (graph.op("Gather", sums, each, axis=1) for each in ([0, 1], [2]))
        shift = graph.op("Sub", graph.op("Div", places, mass), self.centre)
        shift = graph.op("Clip", shift, -MOST_SHIFT, MOST_SHIFT)

        def blended(axis: int, table: Floats) -> str:
            apart = graph.op("Sub", graph.op("Gather", shift, [axis], axis=1), _SHIFTS)
            blend = graph.op("Relu", graph.op("Sub", _STEP, graph.op("Abs", apart)))
            if axis:
                blend = graph.op("Div", blend, graph.op("Clip", mean, 1 / MOST_GAIN, MOST_GAIN))
            flat = graph.op("MatMul", blend, table.reshape(len(table), -1) / _STEP)
            return graph.op("Reshape", flat, [-1, *table.shape[1:]])

        rows, columns = self._shifting()
        moved = graph.op("MatMul", blended(0, rows), coarse)
        return graph.op("Flatten", graph.op("MatMul", moved, blended(1, columns.mT)))

    def _shrinking(self) -> tuple[Floats, Floats]:
        down, across = map(_area_means, self.size, _about(self.size, _COARSE_SIDE))
        return down * np.float32(self.scale), across

    def _shifting(self) -> tuple[Floats, Floats]:
        down, across = map(_shifted_means, *(_about(self.size, n) for n in (_COARSE_SIDE, _SIDE)))
        return down, across


def _about(size: Size, side: int) -> Size:
    """The same shape with about `side`² pixels, and never more than before."""
    zoom = min(1.0, side / np.sqrt(size.height * size.width))
    return Size(*(max(1, round(each * zoom)) for each in size))


def _middles(count: int) -> Reals:
    return (np.arange(count) + 0.5) / count


@cache
def _area_means(before: int, after: int) -> Floats:
    """(after, before): shrinks a row of pixels by area."""
    edges = np.arange(after + 1)[:, None] * before / after - np.arange(before)
    return np.asarray(np.diff(edges.clip(0, 1), axis=0) * after / before, np.float32)


@cache
def _shifted_means(before: int, after: int) -> Floats:
    """(shifts, after, before): reads a row at each of `_SHIFTS`; its ends are repeated."""
    middles = _middles(after)
    places = (middles + _SHIFTS[:, None]).clip(middles[0], middles[-1])
    weights = np.maximum(1 - np.abs(places[..., None] - _middles(before)) * after, 0)
    return np.asarray(weights / weights.sum(axis=2, keepdims=True), np.float32)


@cache
def _moments(size: Size) -> Floats:
    """(pixels, 3): each pixel's place down and across, and 1."""
    down, across = np.meshgrid(*map(_middles, size), indexing="ij")
    return np.stack([down.ravel(), across.ravel(), np.ones(down.size)], axis=1, dtype=np.float32)
