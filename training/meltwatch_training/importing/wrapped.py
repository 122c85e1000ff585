"""A foreign classifier in the place of a fitted learner."""

import hashlib
from dataclasses import dataclass

import cv2
import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Floats, Size
from meltwatch_training.arrays import Images, Reals
from meltwatch_training.export.graph import Graph
from meltwatch_training.importing.foreign import ForeignModel
from meltwatch_training.importing.settings import ImportSettings
from meltwatch_training.learners.learner import Evidence

_THUMBNAIL = Size(8, 8)
_NEVER = -1e4  # a foreign logit may lie far below a learner's ABSENT
_LEAST_PROBABILITY = 1e-3
"""Added before the logarithm, below which float32's rounding of 1 - p would show in the score."""


class Scaled:
    """The classifier behind the resizing and scaling that it was trained with."""

    def __init__(self, foreign: ForeignModel, size: Size, settings: ImportSettings) -> None:
        for name, values in (("mean", settings.mean), ("std", settings.std)):
            if len(values) not in (1, foreign.channels):
                raise InputError(
                    f"--{name} has {len(values)} numbers, but {foreign.path} takes "
                    f"{'RGB' if foreign.channels == 3 else 'grey'} images"
                )
        ones = np.ones((1, foreign.channels, 1, 1))
        mean, std = (np.reshape(each, (-1, 1, 1)) * ones for each in (settings.mean, settings.std))
        self._gain, self._shift = (1 / settings.divide / std), (-mean / std)
        self._foreign, self._size = foreign, size
        self._known: dict[bytes, Floats] = {}

    def run(self, images: Images) -> Floats:
        """Each frame is run only once, though validation asks about it in every fold."""
        keys = [hashlib.sha256(np.ascontiguousarray(each).data).digest() for each in images]
        if new := {key: place for place, key in enumerate(keys) if key not in self._known}:
            resized = _resized(images[list(new.values())], self._size)[:, None]
            fed = resized * self._gain.astype(np.float32) + self._shift.astype(np.float32)
            self._known.update(zip(new, self._foreign.run(fed), strict=True))
        values = np.array([self._known[key] for key in keys])
        if not np.isfinite(values).all():
            raise InputError(f"{self._foreign.path} returns NaN or infinity; check --divide")
        return values

    def write(self, graph: Graph, image: str) -> str:
        fed = graph.op("Unsqueeze", _write_resize(graph, image, self._size), [1])
        fed = graph.op("Add", graph.op("Mul", fed, self._gain), self._shift)
        return self._foreign.write(graph, fed)


@dataclass(frozen=True)
class Wrapped:
    """Its embedding, for novelty and drift, is a thumbnail: a foreign graph names none."""

    scaled: Scaled
    are_probabilities: bool
    is_single: bool
    """It gives one number, which speaks for the second of two classes."""
    members: Reals
    """(its classes, the data's classes): 1 where they are the same."""
    usual_peak: float
    scales_embedding: bool = False

    def predict(self, images: Images) -> Evidence:
        values = self.scaled.run(images)
        if self.is_single:
            values = np.hstack([self.are_probabilities * (1 - values), values])
        if self.are_probabilities:
            values = np.log(np.maximum(values, 0) + _LEAST_PROBABILITY)
        thumbnails = _resized(images, _THUMBNAIL).reshape(len(images), -1) / self.usual_peak
        return Evidence((values @ self.members + self._absent).astype(np.float32), thumbnails)

    def write(self, graph: Graph, image: str) -> tuple[str, str]:
        values = self.scaled.write(graph, image)
        if self.is_single:
            first = graph.op("Mul", graph.op("Sub", 1, values), float(self.are_probabilities))
            values = graph.op("Concat", first, values, axis=1)
        if self.are_probabilities:
            values = graph.op("Log", graph.op("Add", graph.op("Relu", values), _LEAST_PROBABILITY))
        thumbnails = graph.op("Flatten", _write_resize(graph, image, _THUMBNAIL))
        logits = graph.op("Gemm", values, self.members, self._absent)
        return logits, graph.op("Div", thumbnails, self.usual_peak)

    @property
    def _absent(self) -> Reals:
        return np.where(self.members.any(axis=0), 0, _NEVER)


def _weights(old: int, new: int) -> Floats:
    """(new, old): means of areas to shrink, and linear to enlarge."""
    kind = cv2.INTER_AREA if new < old else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(np.eye(old, dtype=np.float32), (old, new), interpolation=kind))


def _resized(images: Images, size: Size) -> Floats:
    floats = images.astype(np.float32)
    if images.shape[1:] == size:
        return floats
    return _weights(images.shape[1], size.height) @ floats @ _weights(images.shape[2], size.width).T


def _write_resize(graph: Graph, image: str, size: Size) -> str:
    if graph.size == size:
        return image
    rows = graph.op("MatMul", _weights(graph.size.height, size.height), image)
    return graph.op("MatMul", rows, _weights(graph.size.width, size.width).T)
