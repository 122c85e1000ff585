"""Reading a video file."""

import os
from pathlib import Path

import cv2

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Frame, check_size, to_grey
from meltwatch_models.info import Capture
from meltwatch_stream.sources.reader import FrameReader

# FFmpeg's tags for raw formats that are deeper than 8 bits end in the depth, or start with it.
_GREY_16 = b"Y1\x00\x10"
_DEEP = range(9, 65)


class VideoReader(FrameReader):
    def __init__(self, path: Path) -> None:
        # Our own messages say it better.
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        self._path = path
        self._video = self._open()
        height, width = (
            self._video.get(cv2.CAP_PROP_FRAME_HEIGHT),
            self._video.get(cv2.CAP_PROP_FRAME_WIDTH),
        )
        check_size(path, int(height), int(width))
        self.capture = Capture.beside(path.parent)
        self.fps = (self.capture and self.capture.fps) or self._video.get(cv2.CAP_PROP_FPS) or None
        self._next = 0
        # The header's count is only an estimate in some containers, so count the packets. Far
        # fewer than promised means a truncated file, whose missing frames must not pass unseen.
        packets = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG, [cv2.CAP_PROP_FORMAT, -1])
        present = sum(iter(packets.grab, False))
        packets.release()
        promised = int(self._video.get(cv2.CAP_PROP_FRAME_COUNT))
        self.length = promised if promised > present * 1.01 + 1 else present
        if not present:
            raise InputError(f"{path} holds no frames; copy it again")

    def _open(self) -> cv2.VideoCapture:
        video = cv2.VideoCapture(str(self._path.resolve()), cv2.CAP_FFMPEG)
        if not video.isOpened():
            raise InputError(
                f"{self._path} is not a readable image or video, or is cut short; copy it again"
            )
        tag = (int(video.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT)) % 2**32).to_bytes(4, "little")
        if tag == _GREY_16:
            video.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        elif any(depth in _DEEP and not chr(depth).isalnum() and depth != 32 for depth in tag[::3]):
            raise InputError(
                f"{self._path} is deeper than 8 bits in a format that would be cut down to 8; "
                "convert it to 16-bit grey (FFV1) or to PNG frames"
            )
        return video

    def frame(self, index: int) -> Frame:
        if index < self._next:
            self._video.release()
            self._video, self._next = self._open(), 0
        for _ in range(index - self._next):
            self._video.grab()
        self._next = index + 1
        decoded, image = self._video.read()
        if not decoded:
            raise InputError(
                f"{self._path} is cut short or damaged at frame {index} of {self.length}; "
                "copy it again"
            )
        return to_grey(image)

    def name(self, index: int) -> tuple[str, int]:
        return self._path.name, index

    def close(self) -> None:
        self._video.release()
