"""Reading a video, a stack, or a folder of frame files."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import closing
from copy import copy
from itertools import accumulate
from pathlib import Path
from typing import Self

from meltwatch_models.errors import InputError
from meltwatch_models.formats.pages import Pages
from meltwatch_models.frames import Frame, FrameFile, length_and_rate, list_images
from meltwatch_models.info import Capture
from meltwatch_models.open_files import OpenFiles
from meltwatch_stream.sources.reader import FrameReader


class FileReader(FrameReader):
    """Several threads may read at once."""

    length: int

    def __init__(self, path: Path, files: Sequence[Path] | None = None) -> None:
        """`files` are the frame files of the folder `path`, if not all of them are meant."""
        is_folder = path.is_dir()
        self.folder = path if is_folder else path.parent
        self.files = files or (list_images(path) if is_folder else [path])
        if not self.files:
            raise InputError(f"{path} holds no pictures, stacks or videos; check the path")
        self.capture = Capture.beside(self.folder)
        self.fps = self.capture.fps if self.capture else None
        pages = Pages()
        if len(self.files) == 1:
            with closing(FrameFile(self.files[0])) as file:
                pages = file.pages
            lengths, rates, self.in_order = [pages.length], {pages.fps}, pages.in_order
        else:
            found = list(map(length_and_rate, self.files))
            lengths, rates = [length for length, _ in found], {rate for _, rate in found}
            self.in_order = any(rates)
        self.times_s, self.started_s = pages.times_s, pages.started_s
        self.file_fps = rates.pop() if len(rates) == 1 else None
        self.fps = self.fps or self.file_fps
        self.starts = [0, *accumulate(lengths)]
        """The number of each file's first frame."""
        self.length = self.starts[-1]
        self._palette = self.capture.palette if self.capture else None
        self._open = OpenFiles(self._palette, threaded=True)

    def reopened(self, threaded: bool = True) -> Self:
        """A reader of the same frames with open files of its own."""
        other = copy(self)
        other._open = OpenFiles(self._palette, threaded)
        return other

    def frame(self, index: int) -> Frame:
        return self._open.read(*self.place(index))

    def place(self, index: int) -> tuple[Path, int]:
        """The file that holds a frame, and its page there."""
        number = bisect_right(self.starts, index) - 1
        return self.files[number], index - self.starts[number]

    def name(self, index: int) -> tuple[str, int]:
        return self.place(index)[0].relative_to(self.folder).as_posix(), index

    def close(self) -> None:
        self._open.close()
