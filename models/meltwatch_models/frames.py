"""Frames, and the image files that hold them."""

import io
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import cv2
import imagesize
import numpy as np
from natsort import natsorted, ns
from numpy.typing import NDArray

from meltwatch_models.errors import InputError

Frame: TypeAlias = NDArray[Any]
"""One grey picture, (height, width), in the camera's own type and units."""

Floats: TypeAlias = NDArray[np.float32]

IMAGE_SUFFIXES = frozenset({".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp"})
MAX_PIXELS = 64_000_000
MAX_FILE_BYTES = 8 * MAX_PIXELS


class Size(NamedTuple):
    """A frame's size in numpy's order. It prints as cameras state it, width first."""

    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.width}×{self.height}"


def list_images(folder: Path) -> list[Path]:
    """The images in and below `folder` in natural name order, without hidden ones."""
    found = (
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    return natsorted(found, key=lambda path: path.parts, alg=ns.IGNORECASE)


def check_size(path: Path, height: int, width: int) -> None:
    """Refuse an oversized picture before it is decoded."""
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{path} is {Size(height, width)}, over the limit of {MAX_PIXELS // 10**6} megapixels"
        )


def read_image(path: Path) -> Frame:
    """Decode one image to grey at its full bit depth."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB a frame")
        # Bytes first: OpenCV cannot open non-ASCII paths on Windows.
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    width, height = imagesize.get(io.BytesIO(content))
    check_size(path, height, width)
    pixels = np.frombuffer(content, np.uint8)
    image = cv2.imdecode(pixels, cv2.IMREAD_UNCHANGED) if content else None
    if image is None:
        raise InputError(
            f"{path} is not a readable PNG, TIFF, JPEG or BMP image; replace or remove it"
        )
    return to_grey(image)


def to_grey(image: NDArray[Any]) -> Frame:
    """A BGR(A) or grey picture as grey uint8, uint16 or float32, with its values kept."""
    if image.dtype not in (np.uint8, np.uint16):
        image = image.astype(np.float32)
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
