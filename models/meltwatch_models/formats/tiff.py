"""TIFF files: stacks with or without thumbnails, ImageJ's long stacks, and Optris snapshots."""

import logging
import struct
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from meltwatch_models.formats.arrays import RawStack
from meltwatch_models.formats.pages import Pages, Picture, check_size, version_of

_OPTRIS_OFFSET = 1000
_MOST_REMEMBERED = 16
_frame_pages: dict[tuple[Path, tuple[int, int]], Sequence[int]] = {}
"""Finding them parses every page, and several threads open one stack."""

log = logging.getLogger("meltwatch")


class TiffStack(Pages):
    def __init__(self, path: Path) -> None:
        import tifffile  # slow to import

        self._path = path
        self._raw: RawStack | None = None
        with ExitStack() as opening:
            tiff: Any = opening.enter_context(tifffile.TiffFile(path))
            self._pages, self._is_imagej = tiff.pages, tiff.is_imagej
            if not len(self._pages):
                raise ValueError("it holds no frame")
            first = self._pages.first
            self.is_celsius = _is_optris(self._pages)
            self._numbers = [1] if self.is_celsius else _frames_among(path, self._pages)
            self.length = len(self._numbers)
            if len(self._pages) == 1 and (count := _stated_frames(tiff)) > 1:
                file = opening.enter_context(path.open("rb"))
                file.seek(first.dataoffsets[0])
                dtype = first.dtype.newbyteorder(tiff.byteorder)
                self._raw, self.length = RawStack(path, file, (count, *first.shape), dtype), count
            self.fps = _stated_fps(tiff.imagej_metadata or {})
            self._open = opening.pop_all()

    def read(self, page: int) -> Picture:
        tags = self._pages[0 if self._raw else self._numbers[page]]
        check_size(self._path, tags.imagelength * tags.imagedepth, tags.imagewidth)
        if tags.samplesperpixel > 4:
            raise ValueError(f"it has {tags.samplesperpixel} channels")
        image: Picture = self._raw.read(page) if self._raw else tags.asarray()
        if self.is_celsius:
            tenths = image[..., 1] * np.float32(256) + image[..., 2] - _OPTRIS_OFFSET
            return np.asarray(tenths / 10, np.float32)
        # Under ImageJ's colour table, the stored numbers are the measurement.
        if tags.photometric.name == "PALETTE" and not self._is_imagej:
            return np.asarray((tags.colormap.T >> 8).astype(np.uint8)[image])
        if tags.photometric.name == "MINISWHITE" and image.dtype.kind == "u":
            return np.asarray(2**tags.bitspersample - 1 - image)
        return np.moveaxis(image, 0, -1) if tags.axes == "SYX" else image

    def close(self) -> None:
        self._open.close()


def _frames_among(path: Path, pages: Any) -> Sequence[int]:
    """The pages that are frames: no thumbnails or masks, and no second renderings."""
    if len(pages) == 1:
        return [0]
    if (known := _frame_pages.get(key := (path, version_of(path)))) is not None:
        return known
    shapes = [None if each.is_reduced or each.is_mask else each.shape for each in pages]
    counts = Counter(filter(None, shapes))
    usual = max(counts, key=lambda shape: (counts[shape], shape), default=None)
    if len(pages) > 2 and (others := counts.total() - counts.get(usual, 0)):
        log.warning("%s: pages of another size are left out (%d)", path, others)
    if len(_frame_pages) >= _MOST_REMEMBERED:
        _frame_pages.clear()
    known = _frame_pages[key] = [number for number, shape in enumerate(shapes) if shape == usual]
    return known


def _stated_frames(tiff: Any) -> int:
    """How many frames follow a single page's header, as in ImageJ's stacks over 4 GB."""
    first = tiff.pages.first
    if tiff.is_imagej and first.is_contiguous:
        return int(tiff.imagej_metadata.get("images", 1))
    if (tiff.is_shaped or tiff.is_stk) and tiff.series[0].is_truncated:
        return int(tiff.series[0].size // first.size)
    return 1


def _stated_fps(imagej: dict[str, Any]) -> float | None:
    per_second = {"sec": 1, "s": 1, "ms": 1e3, "us": 1e6}.get(imagej.get("tunit", "sec"))
    interval = imagej.get("finterval")
    return per_second / interval if per_second and interval else None


def _is_optris(pages: Any) -> bool:
    """Whether a false-colour page is followed by its temperatures, in tenths of a degree.

    The maker's note then repeats the second page's size, and gives one decimal and the offset.
    """
    note = pages.first.tags.valueof("MakerNote")
    if len(pages) != 2 or not isinstance(note, bytes) or len(note) < 32:
        return False
    width, height, *scale = struct.unpack_from("<8x2H14x2H", note)
    return pages[1].shape == (height, width, 4) and scale == [1, _OPTRIS_OFFSET]
