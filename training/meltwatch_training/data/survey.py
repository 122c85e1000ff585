"""One pass over a data set's frames, which keeps only their small prepared images."""

import hashlib
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, cast

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Frame, Size
from meltwatch_models.preparation import Preparation, window_for
from meltwatch_models.threaded import map_ahead
from meltwatch_training.arrays import Images, Mask, Names, Progress, silent
from meltwatch_training.data.dataset import Dataset
from meltwatch_training.data.example import Example

PixelType: TypeAlias = Literal["uint8", "uint16", "float32"]

MIN_SIDE = 8
_SAMPLED = 16
_IN_MEMORY_BYTES = 128_000_000


@dataclass(frozen=True)
class Survey:
    """A data set's frames, prepared for each input size that training may try."""

    preparations: dict[int, Preparation]
    images: dict[int, Images]
    """Both are keyed by the nominal side; sides that prepare alike share one array."""
    digests: Names
    pixel_type: PixelType

    def only(self, which: Mask) -> "Survey":
        """The survey of some frames. It takes over the arrays, which may be too large to copy."""
        kept = np.flatnonzero(which)
        for store in {id(each): each for each in self.images.values()}.values():
            for place, index in enumerate(kept):
                store[place] = store[index]
        images = {side: store[: len(kept)] for side, store in self.images.items()}
        return replace(self, images=images, digests=self.digests[kept])


def frame_digest(frame: Frame) -> str:
    """A short name for a frame's pixels, whatever file format held them."""
    return hashlib.sha256(np.ascontiguousarray(frame).data).hexdigest()[:16]


def survey(
    dataset: Dataset, sides: Collection[int], progress: Progress = silent, whole: bool = False
) -> Survey:
    """Read every frame and shrink it to about each of `sides`; `whole` allows no window."""
    first = _read(dataset.examples[0], dataset.examples[0])
    sizes = {first.shape}
    while isinstance(
        result := _read_all(dataset, sizes, first.dtype, sides, progress, whole), Size
    ):
        sizes.add(result)
    return result


def _read_all(
    dataset: Dataset,
    sizes: set[tuple[int, ...]],
    dtype: np.dtype[Any],
    sides: Collection[int],
    progress: Progress,
    whole: bool,
) -> Survey | Size:
    """The survey, or the first size that shows the frames to be of mixed sizes."""
    sample = dataset.examples[:: -(-len(dataset) // _SAMPLED)]
    frames = (_read(each, dataset.examples[0], dtype) for each in sample)
    window = None if whole else window_for(frames)
    preparations = {side: Preparation.for_sizes(sizes, side, window) for side in sides}
    stores = {
        preparation: _allocate((len(dataset), *preparation.input_size), dtype)
        for preparation in set(preparations.values())
    }

    def take_in(index: int) -> str | Size:
        frame = _read(dataset.examples[index], dataset.examples[0], dtype)
        if len(sizes) == 1 and frame.shape not in sizes:
            return Size(*frame.shape)
        for preparation, store in stores.items():
            store[index] = preparation.apply([frame])[0]
        return frame_digest(frame)

    digests: list[str] = []
    with map_ahead(take_in, range(len(dataset))) as results:
        for result in results:
            if isinstance(result, Size):
                return result
            progress("Reading frames", len(digests), len(dataset))
            digests.append(result)
    images = {side: stores[preparation] for side, preparation in preparations.items()}
    return Survey(preparations, images, np.array(digests), cast(PixelType, dtype.name))


def _read(example: Example, first: Example, dtype: np.dtype[Any] | None = None) -> Frame:
    frame = example.read()
    if frame.ndim != 2 or frame.dtype not in (np.uint8, np.uint16, np.float32):
        raise InputError(
            f"{example.name} is {frame.dtype} of shape {frame.shape}; frames must be "
            "(height, width) arrays of uint8, uint16 or float32"
        )
    if min(frame.shape) < MIN_SIDE:
        raise InputError(
            f"{example.name} is {Size(*frame.shape)}, but frames need {MIN_SIDE} pixels a side; "
            "remove it"
        )
    if dtype is not None and frame.dtype != dtype:
        raise InputError(
            f"{example.name} has {frame.dtype} pixels, but {first.name} has {dtype}; "
            "export all frames at one bit depth"
        )
    if frame.dtype == np.float32 and not np.isfinite(frame).all():
        raise InputError(f"{example.name} has pixels that are not numbers; replace or remove it")
    return frame


def _allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Images:
    """An empty array, backed by a temporary file if it is large."""
    if np.prod(shape) * dtype.itemsize <= _IN_MEMORY_BYTES:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as backing:
        return np.memmap(backing, dtype, "w+", shape=shape)
