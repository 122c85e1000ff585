"""Frames, and the image files that hold them."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import cv2
import imagesize
import numpy as np
from natsort import natsort_keygen, ns
from numpy.typing import NDArray

from meltwatch_models.errors import InputError
from meltwatch_models.matrices import MAX_MATRIX_BYTES, parse_matrix

Frame: TypeAlias = NDArray[Any]
"""One grey picture, (height, width), in the camera's own type and units."""

Floats: TypeAlias = NDArray[np.float32]

_TIFF = (".tif", ".tiff")
_PICTURES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".npy", *_TIFF})
IMAGE_SUFFIXES = _PICTURES | {".csv"}
MAX_PIXELS = 64_000_000
MAX_FILE_BYTES = 8 * MAX_PIXELS


class Size(NamedTuple):
    """A frame's size in numpy's order. It prints as cameras state it, width first."""

    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.width}×{self.height}"


def list_images(folder: Path) -> list[Path]:
    """The frame files in and below `folder` in natural name order, without hidden ones.

    CSV files count only where there is no other kind, since they are often tables about images.
    """
    files, seen = list[Path](), set()
    for place, folders, names in os.walk(folder, followlinks=True):
        above = Path(place)
        if (real := above.resolve()) in seen:  # a link may lead back
            folders.clear()
            continue
        seen.add(real)
        shown = (name for name in sorted(folders) if name[0] != ".")
        folders[:] = sorted(shown, key=lambda name: (above / name).is_symlink())
        files += (above / name for name in names if name[0] != ".")
    found = [path for path in files if path.suffix.lower() in _PICTURES] or [
        path for path in files if path.suffix.lower() == ".csv" and path.stem.lower() != "labels"
    ]
    by_name = cache(natsort_keygen(alg=ns.IGNORECASE))
    return sorted(found, key=lambda path: tuple(map(by_name, path.parts)))


@contextmanager
def naming(frame: str) -> Iterator[None]:
    """Let an `InputError` in the block say which frame it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{frame}: {error}") from error


def check_size(path: Path, height: int, width: int) -> None:
    """Refuse an oversized picture before it is decoded."""
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{path} is {Size(height, width)}, over the limit of {MAX_PIXELS // 10**6} megapixels"
        )


class FrameFile:
    """The frames of one file: one, or the pages of a TIFF or a `.npy` stack, read one by one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._suffix = path.suffix.lower()
        self._pages: Any = [None]
        with self._explaining(), ExitStack() as opening:
            if self._suffix == ".npy":
                array = np.load(path, mmap_mode="r", allow_pickle=False)
                is_colour = array.ndim == 3 and array.shape[2] <= 4
                self._pages = array[None] if array.ndim == 2 or is_colour else array
            elif self._suffix in _TIFF:
                import tifffile  # slow to import

                self._pages = opening.enter_context(tifffile.TiffFile(path)).pages
            if not len(self._pages):
                raise ValueError("it holds no frame")
            self._open = opening.pop_all()

    def __len__(self) -> int:
        return len(self._pages)

    def read(self, page: int = 0) -> Frame:
        """Decode one frame to grey at its full bit depth."""
        with self._explaining():
            if self._suffix == ".npy":
                check_size(self.path, *self._pages.shape[1:3])
                return to_grey(np.array(self._pages[page]), cv2.COLOR_RGB2GRAY)
            if self._suffix in _TIFF:
                return self._read_tiff(self._pages[page])
            if self._suffix == ".csv":
                text = self._content(MAX_MATRIX_BYTES).decode("utf-8-sig", "replace")
                return to_grey(parse_matrix(text))
            # Bytes first: OpenCV cannot open non-ASCII paths on Windows.
            content = self._content(MAX_FILE_BYTES)
            check_size(self.path, *reversed(imagesize.get(io.BytesIO(content))))
            image = cv2.imdecode(np.frombuffer(content or b" ", np.uint8), cv2.IMREAD_UNCHANGED)
            if image is None:
                raise ValueError("it is damaged, or no PNG, JPEG or BMP")
            return to_grey(image)

    def close(self) -> None:
        self._open.close()

    def _read_tiff(self, page: Any) -> Frame:
        check_size(self.path, page.imagelength * page.imagedepth, page.imagewidth)
        if page.samplesperpixel > 4:
            raise ValueError(f"it has {page.samplesperpixel} channels")
        image = page.asarray()
        if page.photometric.name == "PALETTE":
            image = (page.colormap.T >> 8).astype(np.uint8)[image]
        return to_grey(
            np.moveaxis(image, 0, -1) if page.axes == "SYX" else image, cv2.COLOR_RGB2GRAY
        )

    def _content(self, limit_bytes: int) -> bytes:
        if self.path.stat().st_size > limit_bytes:
            raise InputError(f"{self.path} is over the limit of {limit_bytes // 10**6} MB a frame")
        return self.path.read_bytes()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # decoders raise all kinds for a damaged file
            reason = getattr(error, "strerror", None) or error
            raise InputError(
                f"{self.path} is not a readable image ({reason}); replace or remove it"
            ) from error


def count_frames(path: Path) -> int:
    """How many frames a file holds. A damaged one counts as one, and fails when it is read."""
    try:
        with closing(FrameFile(path)) as file:
            return len(file)
    except InputError:
        return 1


def read_image(path: Path, page: int | None = None) -> Frame:
    """Decode a file's one frame, or a page of a stack, to grey at its full bit depth."""
    with closing(FrameFile(path)) as file:
        if page is None and len(file) > 1:
            raise InputError(f"{path} holds {len(file)} frames, where one is needed")
        return file.read(page or 0)


def to_grey(image: NDArray[Any], colour: int = cv2.COLOR_BGR2GRAY) -> Frame:
    """A picture as grey uint8, uint16 or float32, with its values kept and any alpha dropped."""
    if image.ndim not in (2, 3) or not image.size or image.dtype.kind not in "buif":
        raise ValueError(f"an array of {image.dtype} with shape {image.shape} is no picture")
    if image.dtype not in (np.uint8, np.uint16):
        # Whole numbers are shrunk with rounding, so they must be integers in every file format.
        whole = 0 <= image.min() <= image.max() <= 65535 and not (image % 1).any()
        image = image.astype(np.uint16 if whole else np.float32)
    if image.ndim == 2:
        return image
    return image[..., 0].copy() if image.shape[2] < 3 else cv2.cvtColor(image, colour)
