"""A folder of image files, or a single one, as a reel."""

from pathlib import Path

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Frame, list_images, read_image
from meltwatch_models.info import Capture
from meltwatch_stream.sources.reel import Reel


class ImageReel(Reel):
    def __init__(self, path: Path) -> None:
        self._folder = path if path.is_dir() else path.parent
        self._files = list_images(path) if path.is_dir() else [path]
        if not self._files:
            raise InputError(f"{path} holds no PNG, TIFF, JPEG or BMP images; check the path")
        self.length = len(self._files)
        self.capture = Capture.beside(self._folder)
        self.fps = self.capture.fps if self.capture else None

    def frame(self, index: int) -> Frame:
        return read_image(self._files[index])

    def name(self, index: int) -> tuple[str, int]:
        return self._files[index].relative_to(self._folder).as_posix(), index
