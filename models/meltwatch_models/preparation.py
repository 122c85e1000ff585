"""The one step between a frame and a model's input: crop, then shrink."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Floats, Frame, Size

_STRIP_BYTES = 512 * 2**10
_LARGE_BYTES = 256 * 2**10
_SMALL_SHARE = 0.008
"""Of the picture. Such a pool spans a tenth of it, and six pixels of the shrunk image."""
_LEAST_WINDOW, _WINDOW_POOLS, _FINDING_CELLS = 32, 3.5, 16


class Preparation(BaseModel):
    """Turns frames into the small float images that a model's graph takes.

    Frames of one known size lose a few edge pixels and are halved exactly, which OpenCV does
    several times faster than one uneven step. Without a known size they are resized.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    frame_size: Size | None = Field(description="The one size accepted; None accepts any.")
    halvings: int = Field(ge=0, le=12, description="Exact halvings after the crop.")
    input_size: Size = Field(description="The size of the result.")
    window: int | None = Field(
        None, ge=_LEAST_WINDOW, description="The side of a square crop that follows the pool."
    )

    @classmethod
    def for_sizes(
        cls, sizes: Collection[tuple[int, ...]], side: int = 64, window: int | None = None
    ) -> Self:
        """The preparation that takes frames of `sizes` to about `side` × `side` pixels."""
        if len(set(sizes)) > 1:
            return cls(frame_size=None, halvings=0, input_size=Size(side, side))
        frame_size = Size(*next(iter(sizes)))
        size = Size(window, window) if window else frame_size
        nearest = round(np.log2(size.height * size.width / side**2) / 2)
        halvings = max(0, min(nearest, min(size).bit_length() - 4))
        shrunk = Size(size.height >> halvings, size.width >> halvings)
        return cls(frame_size=frame_size, halvings=halvings, input_size=shrunk, window=window)

    def crop_of(self, frame: Frame) -> tuple[slice, slice]:
        """The rows and columns kept of this frame."""
        return _window_on_pool(frame, self.window) if self.window else self.crop

    @cached_property
    def crop(self) -> tuple[slice, slice]:
        """The largest centred window that halves exactly."""
        if self.frame_size is None:
            return slice(0, None), slice(0, None)
        height, width = (side << self.halvings for side in self.input_size)
        top, left = (self.frame_size.height - height) // 2, (self.frame_size.width - width) // 2
        return slice(top, top + height), slice(left, left + width)

    def check(self, size: tuple[int, ...]) -> None:
        """Refuse frames of a size other than the one accepted."""
        if self.frame_size is not None and size != self.frame_size:
            raise InputError(
                f"the frames are {Size(*size[:2])}, but the model was trained on "
                f"{self.frame_size}; use that size, or train a model on these frames"
            )

    def apply(self, frames: Sequence[Frame]) -> Floats:
        """Prepare `frames` as one (n, height, width) array, in the frames' own units."""
        kinds = {(frame.shape, frame.dtype) for frame in frames}
        if len(kinds) != 1:
            each = [self.apply([frame]) for frame in frames]
            return np.concatenate(each) if each else np.empty((0, *self.input_size), np.float32)
        ((size, pixel_type),) = kinds
        self.check(size)
        height, width = self.input_size
        if self.frame_size is None:
            return np.array([_shrunk(frame, height, width) for frame in frames], np.float32)
        crop, side = self.crop, self.window
        kept = [frame[_window_on_pool(frame, side) if side else crop] for frame in frames]
        if not self.halvings:
            return np.array(kept, np.float32)
        # The last of several halvings is so small that one call for the whole stack is quicker.
        scale = min(self.halvings, 2)
        stack = np.empty((len(frames), scale * height, scale * width), pixel_type)
        halve = _halve_in_strips if kept[0].nbytes > _LARGE_BYTES else _halve_down_to
        for frame, place in zip(kept, stack, strict=True):
            halve(place, frame)
        if scale > 1:
            stack = _shrunk(stack.reshape(-1, scale * width), len(frames) * height, width)
        return stack.reshape(-1, height, width).astype(np.float32)


def window_for(frames: Iterable[Frame]) -> int | None:
    """The side of the window that should follow the pool of frames like these, if it is small.

    Shrinking the whole picture would leave too little of such a pool to judge.
    """
    contrasts, areas, sizes = [], [], set()
    for frame in frames:
        sizes.add(frame.shape)
        smooth = cv2.blur(frame, (3, 3))
        usual, peak = float(np.median(smooth[::4, ::4])), float(smooth.max())
        contrasts.append(peak - usual)
        areas.append(np.count_nonzero(smooth > (usual + peak) / 2))
    if len(sizes) != 1 or not Preparation.for_sizes(sizes).halvings:
        return None
    ((height, width),) = sizes
    lit = np.array(areas)[np.array(contrasts) > max(contrasts) / 2]
    if not len(lit) or (area := np.quantile(lit, 0.8)) > _SMALL_SHARE * height * width:
        return None
    diameter = np.sqrt(4 * area / np.pi)
    side = max(_LEAST_WINDOW, 2 ** int(np.ceil(np.log2(_WINDOW_POOLS * diameter))))
    return side if 2 * side <= min(height, width) else None


def _window_on_pool(frame: Frame, side: int) -> tuple[slice, slice]:
    """Centred on the hottest patch. Each frame decides alone, as training shuffles them."""
    cell = side // _FINDING_CELLS
    rows, columns = (each // cell for each in frame.shape)
    cells = np.empty((rows, columns), frame.dtype)
    _halve_down_to(cells, frame[: rows * cell, : columns * cell])
    hottest = divmod(int(cv2.blur(cells.astype(np.float32), (3, 3)).argmax()), columns)
    corner = [max(cell * at + cell // 2 - side // 4, 0) for at in hottest]
    near = frame[corner[0] : corner[0] + side // 2, corner[1] : corner[1] + side // 2]
    # A clipped pool has no one hottest pixel, so the middle of its heat is taken.
    heat = cv2.moments(np.maximum(near - (float(near.max()) + near.mean(dtype=float)) / 2, 0))
    middle = [heat[each] / heat["m00"] if heat["m00"] > 0 else side / 4 for each in ("m01", "m10")]
    top, left = (
        min(max(round(start + offset + 0.5) - side // 2, 0), length - side)
        for start, offset, length in zip(corner, middle, frame.shape, strict=True)
    )
    return slice(top, top + side), slice(left, left + side)


def _shrunk(image: Frame, height: int, width: int, place: Frame | None = None) -> Frame:
    return cv2.resize(image, (width, height), place, 0, 0, cv2.INTER_AREA)


def _halve_down_to(place: Frame, image: Frame) -> None:
    height, width = place.shape
    while len(image) > 2 * height:
        image = _shrunk(image, len(image) // 2, image.shape[1] // 2)
    _shrunk(image, height, width, place)


def _halve_in_strips(place: Frame, frame: Frame) -> None:
    """Each strip is copied first, which brings it into the processor's cache.

    OpenCV reads two rows at a time. For long rows, straight from memory, that is far slower.
    """
    step = len(frame) // len(place)
    rows = max(1, _STRIP_BYTES * len(place) // frame.nbytes)
    for top in range(0, len(place), rows):
        _halve_down_to(place[top : top + rows], frame[top * step : (top + rows) * step].copy())
