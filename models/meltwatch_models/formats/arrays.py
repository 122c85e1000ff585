"""Stacks of raw pixels, and NumPy's `.npy` and `.npz` files."""

import math
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from meltwatch_models.formats.pages import Pages, Picture, check_size, cut_short


class RawStack(Pages):
    """Pictures that follow each other from where `file` stands.

    They are read and not mapped, so that a long recording does not pile up in memory.
    """

    def __init__(
        self, path: Path, file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        check_size(path, shape[1], math.prod(shape[2:]) // (3 if len(shape) > 3 else 1))
        self._path, self._file, self._start = path, file, file.tell()
        self.length, self._shape, self._dtype = shape[0], shape[1:], dtype
        self._bytes = math.prod(self._shape) * dtype.itemsize

    def read(self, page: int) -> Picture:
        self._file.seek(self._start + page * self._bytes)
        if len(content := self._file.read(self._bytes)) < self._bytes:
            raise cut_short(self._path, page, self.length)
        stored = np.frombuffer(content, self._dtype).reshape(self._shape)
        return stored.astype(self._dtype.newbyteorder("="))


class NumpyStack(Pages):
    """Of the arrays in an `.npz` file, the largest is taken."""

    def __init__(self, path: Path) -> None:
        self.in_order = path.suffix.lower() == ".npz"
        with ExitStack() as opening:
            if self.in_order:
                archive = opening.enter_context(zipfile.ZipFile(path))
                largest = max(archive.infolist(), key=lambda member: member.file_size)
                file = opening.enter_context(archive.open(largest))
            else:
                file = opening.enter_context(path.open("rb"))
            old = npy.read_magic(file) == (1, 0)
            stored, by_columns, dtype = (
                npy.read_array_header_1_0(file) if old else npy.read_array_header_2_0(file)
            )
            if len(stored) not in (2, 3, 4) or dtype.kind not in "buif":
                raise ValueError(f"an array of {dtype} with shape {stored} is no picture")
            is_one = len(stored) == 2 or (len(stored) == 3 and stored[2] <= 4)
            shape = (1, *stored) if is_one else stored
            if len(shape) == 4 and shape[1] == 1 and shape[3] > 4:  # PyTorch's order
                shape = (shape[0], *shape[2:])
            self._raw = RawStack(path, file, shape, dtype)
            self._whole: Picture | None = None
            if by_columns:  # each picture is spread over the whole file
                file.seek(0)
                whole = npy.read_array(file) if self.in_order else np.load(path, mmap_mode="r")
                self._whole = whole.reshape(shape, order="F")
            self.length, self._open = shape[0], opening.pop_all()

    def read(self, page: int) -> Picture:
        return self._raw.read(page) if self._whole is None else self._whole[page].copy()

    def close(self) -> None:
        self._open.close()
