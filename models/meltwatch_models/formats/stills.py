"""Files of one picture: PNG, JPEG, BMP and PGM, and matrices of numbers as text."""

import io
from pathlib import Path

import cv2
import imagesize
import numpy as np

from meltwatch_models.csv_text import decode_text
from meltwatch_models.errors import InputError
from meltwatch_models.formats import flir, png
from meltwatch_models.formats.pages import MAX_PIXELS, Pages, Picture, check_size
from meltwatch_models.matrices import MAX_MATRIX_BYTES, parse_matrix

_JPEG = b"\xff\xd8"


class Still(Pages):
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, page: int) -> Picture:
        # Bytes first: OpenCV cannot open non-ASCII paths on Windows.
        content = _content(self._path, 8 * MAX_PIXELS)
        png_size = png.size_of(content)
        check_size(self._path, *reversed(png_size or imagesize.get(io.BytesIO(content))))
        content = png.uncompressed(content) if png_size else content
        if content.startswith(_JPEG) and flir.is_radiometric(content):
            self.is_celsius = True
            return flir.temperatures_in_jpeg(self._path, content)
        image = cv2.imdecode(np.frombuffer(content or b" ", np.uint8), cv2.IMREAD_UNCHANGED)
        if image is not None:
            return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
        if content.startswith(_JPEG) and content.rstrip(b"\0").endswith(b"\xff\xd9"):
            import imagecodecs  # slow to import; OpenCV reads no JPEG of 12 bits

            return np.asarray(imagecodecs.jpeg8_decode(content))
        raise ValueError("it is damaged, or no PNG, JPEG, BMP or PGM")


class TextMatrix(Pages):
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, page: int) -> Picture:
        return parse_matrix(decode_text(_content(self._path, MAX_MATRIX_BYTES)))


def _content(path: Path, limit_bytes: int) -> bytes:
    if path.stat().st_size > limit_bytes:
        raise InputError(f"{path} is over the limit of {limit_bytes // 10**6} MB a frame")
    return path.read_bytes()
