"""What every kind of frame file offers."""

from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from meltwatch_models.errors import InputError

Picture: TypeAlias = NDArray[Any]
"""Pixels as a file holds them: (height, width), or with channels last in RGB order."""

MAX_PIXELS = 64_000_000


class Pages:
    """The pictures of one open file. Any error but `InputError` means a damaged file."""

    length = 1
    fps: float | None = None
    times_s: NDArray[np.float64] | None = None
    """When each picture was taken, counted from the first, where the file says."""
    started_s: float | None = None
    """The Unix time of the first picture, where the file says."""
    is_celsius = False
    """Whether the file says that its values are temperatures."""
    in_order = False
    """Whether a picture is decoded from those before it, so that going back is slow."""

    def read(self, page: int) -> Picture:
        raise NotImplementedError

    def colours(self) -> Picture | None:
        """The picture last read in RGB, where `read` gave only its brightness."""
        return None

    def close(self) -> None:
        """Release the file."""


def check_size(path: Path, height: int, width: int) -> None:
    """Refuse an oversized picture before it is decoded."""
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{path} is {width}×{height}, over the limit of {MAX_PIXELS // 10**6} megapixels"
        )


def cut_short(path: Path, page: int, length: int) -> InputError:
    return InputError(f"{path} is cut short or damaged at frame {page} of {length}; copy it again")


def version_of(path: Path) -> tuple[int, int]:
    """What changes when a file does: a key for what is remembered about it."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns
