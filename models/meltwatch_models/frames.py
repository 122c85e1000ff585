"""Frames, and the one reader of the files that hold them."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from natsort import natsort_keygen, ns
from numpy.typing import NDArray

from meltwatch_models.errors import InputError
from meltwatch_models.formats.arrays import NumpyStack
from meltwatch_models.formats.pages import Pages, Picture
from meltwatch_models.formats.palettes import Palette, is_false_colour
from meltwatch_models.formats.photron import PhotronStack, pixel_file
from meltwatch_models.formats.stills import Still, TextMatrix
from meltwatch_models.formats.tiff import TiffStack

Frame: TypeAlias = NDArray[Any]
"""One grey picture, (height, width), in the camera's own type and units."""

Floats: TypeAlias = NDArray[np.float32]

_READERS: dict[str, Callable[[Path], Pages]] = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".pnm"), Still),
    **dict.fromkeys((".csv", ".txt"), TextMatrix),
    **dict.fromkeys((".tif", ".tiff"), TiffStack),
    **dict.fromkeys((".npy", ".npz"), NumpyStack),
    ".cihx": PhotronStack,
}
"""A file with any other suffix is tried as a video."""

_FLIR_EXPORT = "export temperatures as 32-bit TIFF or CSV from FLIR Research Studio"
_UNREAD = {
    ".seq": f"a FLIR or NorPix sequence; {_FLIR_EXPORT}, or 16-bit TIFF from StreamPix",
    ".csq": f"a compressed FLIR sequence; {_FLIR_EXPORT}",
    ".ats": f"a FLIR recording; {_FLIR_EXPORT}",
    ".ravi": "an Optris recording; export temperatures as CSV or TIFF from PIX Connect",
    ".irb": "an InfraTec recording; export temperatures as text from IRBIS",
    ".cih": "an old Photron description; save it again as .cihx in Photron FASTCAM Viewer",
}
_MATRICES = (".csv", ".txt")
_PICTURES = frozenset(_READERS) - {*_MATRICES, ".cihx"}
_VIDEOS = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".mpg", ".mpeg", ".mts", ".cine"}
    | {".cihx", *_UNREAD}
)
_TABLES = ("labels", "signals")
_by_name = lru_cache(2**14)(natsort_keygen(alg=ns.IGNORECASE))

log = logging.getLogger("meltwatch")


class Size(NamedTuple):
    """A frame's size in numpy's order. It prints as cameras state it, width first."""

    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.width}×{self.height}"


def list_images(folder: Path, with_videos: bool = False) -> list[Path]:
    """The frame files in and below `folder` in natural name order, without hidden ones."""
    return frame_files(list_files(folder), with_videos)


def list_files(folder: Path) -> list[Path]:
    """Every file in and below `folder` that is not hidden, each once."""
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
    return files


def frame_files(files: Iterable[Path], with_videos: bool = False) -> list[Path]:
    """Those of `files` that hold frames, in natural name order.

    Beside pictures, a video is often their preview, so it counts only `with_videos`. Text files
    count only where there is no other kind, since they are often tables about the frames.
    """
    kinds = [(path, path.suffix.lower()) for path in files]
    pictures = [path for path, suffix in kinds if suffix in _PICTURES]
    videos = [
        path
        for path, suffix in kinds
        if suffix in _VIDEOS and (suffix != ".cihx" or pixel_file(path).exists())
    ]
    matrices = (
        [path for path, suffix in kinds if suffix == wanted and path.stem.lower() not in _TABLES]
        for wanted in _MATRICES
    )
    found = (pictures + videos if with_videos else pictures or videos) or max(matrices, key=len)
    return sorted(found, key=lambda path: tuple(map(_by_name, path.parts)))


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEOS


def files_of(path: Path) -> list[Path]:
    """A frame file, and any that it needs beside it under the same stem."""
    return [path, pixel_file(path)] if path.suffix.lower() == ".cihx" else [path]


@contextmanager
def naming(frame: str) -> Iterator[None]:
    """Let an `InputError` in the block say which frame it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{frame}: {error}") from error


class FrameFile:
    """The frames of one file, read one by one: a picture, a stack or a video."""

    def __init__(self, path: Path, palette: Palette | None = None, threaded: bool = False) -> None:
        """With `threaded`, a video is decoded on several cores."""
        self.path, self._palette = path, palette
        self.position = 0
        """The frame after the one last read."""
        with self._explaining():
            self.pages = _open(path, palette, threaded)
        if not self.pages.length:
            self.close()
            raise InputError(f"{path} holds no frame; replace or remove it")

    def __len__(self) -> int:
        return self.pages.length

    def read(self, page: int = 0) -> Frame:
        """Decode one frame to grey at its full bit depth."""
        with self._explaining():
            picture = self.pages.read(page)
            self.position = page + 1
            if self.pages.is_celsius:
                return picture
            is_colour = picture.ndim == 3 and picture.shape[2] in (3, 4)
            if self._palette and is_colour:
                return self._palette.values(picture)
            if page == 0:
                _look_for_false_colours(self.path, picture if is_colour else self.pages.colours())
            return to_grey(picture)

    def close(self) -> None:
        self.pages.close()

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


def _open(path: Path, palette: Palette | None, threaded: bool) -> Pages:
    suffix = path.suffix.lower()
    if suffix in _READERS:
        return _READERS[suffix](path)
    if suffix == ".mraw":
        return PhotronStack(path.with_suffix(".cihx"))
    if suffix in _UNREAD:
        raise InputError(f"meltwatch does not read {path}, which is {_UNREAD[suffix]}")
    from meltwatch_models.formats.video import Video  # PyAV is slow to import

    return Video(path, palette is not None, threaded)


_looked_at: set[Path] = set()


def _look_for_false_colours(path: Path, rgb: Picture | None) -> None:
    """Warn once for each video, and for each folder of pictures."""
    place = path.parent if path.suffix.lower() in _PICTURES else path
    if rgb is None or place in _looked_at:
        return
    _looked_at.add(place)
    if is_false_colour(rgb):
        log.warning(
            "%s is in false colours, whose grey does not rise with temperature. Export the "
            "temperatures or a grey palette instead, or name the palette in a capture.json beside "
            'it, such as {"palette": {"colours": "jet", "range": [600, 1800]}}',
            path,
        )


def count_frames(path: Path) -> int:
    """How many frames a file holds. A damaged one counts as one, and fails when it is read."""
    return length_and_rate(path)[0]


def length_and_rate(path: Path) -> tuple[int, float | None]:
    """A file's `count_frames`, and the frame rate that it states."""
    if _READERS.get(path.suffix.lower()) in (Still, TextMatrix):
        return 1, None
    try:
        with closing(FrameFile(path)) as file:
            return len(file), file.pages.fps
    except InputError:
        return 1, None


def read_image(path: Path, page: int | None = None, palette: Palette | None = None) -> Frame:
    """Decode a file's one frame, or a page of a stack, to grey at its full bit depth."""
    with closing(FrameFile(path, palette)) as file:
        if page is None and len(file) > 1:
            raise InputError(f"{path} holds {len(file)} frames, where one is needed")
        return file.read(page or 0)


def to_grey(image: Picture) -> Frame:
    """A picture as grey uint8, uint16 or float32, with its values kept and any alpha dropped."""
    if image.ndim not in (2, 3) or not image.size or image.dtype.kind not in "buif":
        raise ValueError(f"an array of {image.dtype} with shape {image.shape} is no picture")
    if image.dtype not in (np.uint8, np.uint16):
        # Whole numbers are shrunk with rounding, so they must be integers in every file format.
        in_range = 0 <= float(image.min()) <= float(image.max()) <= 65535
        whole = image.astype(np.uint16) if in_range else None
        image = whole if whole is not None and (whole == image).all() else image.astype(np.float32)
    if image.ndim == 2:
        return image
    return image[..., 0].copy() if image.shape[2] < 3 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
