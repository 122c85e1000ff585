"""Reading frames of stacks and videos from several threads."""

import threading
import weakref
from pathlib import Path

from meltwatch_models.formats.palettes import Palette
from meltwatch_models.frames import Frame, FrameFile

_MOST_OPEN = 8


class OpenFiles:
    """Keeps files open between reads, since opening a TIFF anew walks through all its pages.

    A read takes the open file that stands closest before its frame. Threads that go through a
    video side by side therefore never send a decoder back.
    """

    def __init__(self, palette: Palette | None = None, threaded: bool = False) -> None:
        self._palette, self._threaded, self._lock = palette, threaded, threading.Lock()
        self._idle: list[FrameFile] = []
        weakref.finalize(self, _close, self._idle)

    def __reduce__(self) -> tuple[object, ...]:
        return OpenFiles, (self._palette, self._threaded)

    def read(self, path: Path, page: int) -> Frame:
        file = self._take(path, page) or FrameFile(path, self._palette, self._threaded)
        try:
            return file.read(page)
        finally:
            if len(file) > 1:
                self._put_back(file)
            else:
                file.close()

    def close(self) -> None:
        with self._lock:
            _close(self._idle)

    def _take(self, path: Path, page: int) -> FrameFile | None:
        with self._lock:
            fitting = [
                file
                for file in self._idle
                if file.path == path and (file.position <= page or not file.pages.in_order)
            ]
            if (file := max(fitting, key=lambda each: each.position, default=None)) is not None:
                self._idle.remove(file)
            return file

    def _put_back(self, file: FrameFile) -> None:
        with self._lock:
            self._idle.append(file)
            if len(self._idle) > _MOST_OPEN:
                self._idle.pop(0).close()


def _close(files: list[FrameFile]) -> None:
    while files:
        files.pop().close()
