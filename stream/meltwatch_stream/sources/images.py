"""Reading a folder of frame files, or a single one."""

from bisect import bisect_right
from itertools import accumulate
from pathlib import Path

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Frame, FrameFile, count_frames, list_images
from meltwatch_models.info import Capture
from meltwatch_stream.sources.reader import FrameReader


class ImageReader(FrameReader):
    def __init__(self, path: Path) -> None:
        self._folder = path if path.is_dir() else path.parent
        self._paths = list_images(path) if path.is_dir() else [path]
        if not self._paths:
            raise InputError(
                f"{path} holds no PNG, TIFF, JPEG, BMP, .npy or CSV frames; check the path"
            )
        self._starts = [0, *accumulate(map(count_frames, self._paths))]
        self.length = self._starts[-1]
        self.capture = Capture.beside(self._folder)
        self.fps = self.capture.fps if self.capture else None
        self._file: FrameFile | None = None

    def frame(self, index: int) -> Frame:
        number = bisect_right(self._starts, index) - 1
        try:
            if self._file is None or self._file.path is not self._paths[number]:
                self.close()
                self._file = FrameFile(self._paths[number])
            return self._file.read(index - self._starts[number])
        except InputError:
            self.close()
            raise

    def name(self, index: int) -> tuple[str, int]:
        path = self._paths[bisect_right(self._starts, index) - 1]
        return path.relative_to(self._folder).as_posix(), index

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = None
