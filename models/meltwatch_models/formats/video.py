"""Videos, and Phantom's `.cine`, at their full depth and with their timestamps."""

import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

from meltwatch_models.errors import InputError
from meltwatch_models.formats.pages import Pages, Picture, check_size, cut_short, version_of

_MOST_MISSING = 10**7
_CLOCK_WAS_SET = 2001


@dataclass(frozen=True)
class _Index:
    """What one pass over a video's packets shows, without decoding any."""

    stamps: NDArray[np.int64] | None
    """Each frame's presentation time; None where they cannot tell the frames apart."""
    keyframes: NDArray[np.int64]
    present: int
    times_s: NDArray[np.float64]
    """It goes on past the frames that are present, to the end that the header promises."""
    fps: float


class Video(Pages):
    in_order = True

    def __init__(self, path: Path, in_colour: bool, threaded: bool) -> None:
        """Without `in_colour`, only the brightness is converted, which is several times quicker."""
        self._path, self._in_colour, self._threaded = path, in_colour, threaded
        self._index = _index(path, version_of(path))
        self.fps, self.times_s = self._index.fps, self._index.times_s
        self.length = len(self.times_s)
        self._container = _open(path)
        with suppress(KeyError, ValueError):
            stated = datetime.fromisoformat(self._container.metadata["creation_time"])
            self.started_s = stated.timestamp() if stated.year >= _CLOCK_WAS_SET else None
        self._frames = self._decode(0)
        self._held: tuple[int, av.VideoFrame] | None = None
        self._at = 0

    def read(self, page: int) -> Picture:
        return _pixels(self._frame(page), self._in_colour)

    def colours(self) -> Picture | None:
        if self._held is None or self._held[1].format.name.startswith("gray"):
            return None
        return self._held[1].to_ndarray(format="rgb24")

    def close(self) -> None:
        self._container.close()

    def _frame(self, page: int) -> av.VideoFrame:
        if page >= self._index.present:
            raise cut_short(self._path, page, self.length)
        keyframes = self._index.keyframes
        key = int(keyframes[np.searchsorted(keyframes, page, "right") - 1])
        if page < self._at or key > self._at + 1:
            self._restart(key)
            if key and self._advance(page) != page:  # some containers seek only roughly
                self._restart(0)
        self._at = page
        if self._advance(page) != page or self._held is None or self._held[1].is_corrupt:
            raise cut_short(self._path, page, self.length)
        return self._held[1]

    def _advance(self, page: int) -> int | None:
        """Decode up to `page`, and return the frame that this ends on."""
        while self._held is None or self._held[0] < page:
            if (following := next(self._frames, None)) is None:
                return None
            self._held = following
        return self._held[0]

    def _restart(self, key: int) -> None:
        if key and self._index.stamps is not None:
            stream = self._container.streams.video[0]
            self._container.seek(int(self._index.stamps[key]), stream=stream)
        else:
            self._container.close()
            self._container = _open(self._path)
        self._frames, self._held = self._decode(key), None

    def _decode(self, number: int) -> Iterator[tuple[int, av.VideoFrame]]:
        """Numbered frames. A damaged packet costs its own frame, and shifts no other."""
        stream, stamps = self._container.streams.video[0], self._index.stamps
        # A decoder's threads tell of a damaged packet late, which only timestamps make up for.
        if self._threaded and stamps is not None and not stream.cctx.is_open:
            stream.cctx.thread_type = "AUTO"
        with suppress(av.FFmpegError):
            for packet in self._container.demux(stream):
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    number += 1
                    continue
                for frame in frames:
                    assert isinstance(frame, av.VideoFrame)
                    if stamps is not None and frame.pts is not None:
                        number = int(np.searchsorted(stamps, frame.pts))
                    yield number, frame
                    number += 1


def _open(path: Path) -> InputContainer:
    try:
        # A playlist or a name like `rtsp:...` must not send FFmpeg to the network.
        container = av.open(str(path.resolve()), options={"protocol_whitelist": "file"})
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
        raise InputError(
            f"{path} is not a readable image or video, or is cut short; copy it again"
        ) from error
    if not container.streams.video or container.format.name == "tty":
        container.close()
        raise InputError(f"{path} holds no video; check the path")
    return container


@lru_cache(16)
def _index(path: Path, version: tuple[int, int]) -> _Index:
    shown, keys, has_stamps, end = array("q"), array("q"), True, 0
    with _open(path) as container:
        stream = container.streams.video[0]
        check_size(path, stream.cctx.height, stream.cctx.width)
        with suppress(av.FFmpegError):
            for packet in container.demux(stream):
                if packet.size and not packet.is_discard:
                    stamp = packet.pts if packet.pts is not None else packet.dts or 0
                    has_stamps = has_stamps and packet.pts is not None
                    shown.append(stamp)
                    end = max(end, stamp + (packet.duration or 0))
                    if packet.is_keyframe:
                        keys.append(stamp)
        if not shown:
            raise InputError(f"{path} holds no frames; copy it again")
        # AVI stores the order of decoding only.
        is_reordered = container.format.name == "avi" and stream.cctx.has_b_frames
        tick_s, fps = float(stream.time_base or 1), float(stream.guessed_rate or 25)
        promised_s = _promised_end_s(container, stream)
    stamps = np.sort(shown)
    is_timed = bool((np.diff(stamps) > 0).all())
    times_s = (stamps - stamps[0]) * tick_s if is_timed else np.arange(len(stamps)) / fps
    if len(stamps) > 1 and abs((step_s := float(np.median(np.diff(times_s)))) - 1 / fps) > tick_s:
        fps = 1 / step_s
    missing = round((promised_s - max(end * tick_s, stamps[-1] * tick_s + 1 / fps)) * fps)
    if is_timed and 1 + len(stamps) / 100 < missing < _MOST_MISSING:
        times_s = np.append(times_s, times_s[-1] + np.arange(1, missing + 1) / fps)
    if not (is_timed and has_stamps) or is_reordered:
        return _Index(None, np.zeros(1, np.int64), len(stamps), times_s, fps)
    return _Index(stamps, np.union1d(0, np.searchsorted(stamps, keys)), len(stamps), times_s, fps)


def _promised_end_s(container: InputContainer, stream: av.VideoStream) -> float:
    """Where the header says that the pictures end; 0 if the container has only an estimate."""
    kind, tick_s = container.format.name.partition(",")[0], float(stream.time_base or 0)
    if kind == "avi":
        return stream.frames * tick_s
    if kind in ("mov", "cine"):
        return ((stream.start_time or 0) + (stream.duration or 0)) * tick_s
    if kind != "matroska":
        return 0
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return int(tag[1]) * 3600 + int(tag[2]) * 60 + float(tag[3])
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0


def _pixels(frame: av.VideoFrame, in_colour: bool) -> Picture:
    layout = frame.format
    bits = layout.components[0].bits
    if layout.name.startswith("gray"):
        return np.array(frame.to_ndarray())
    if layout.name.startswith("yuv") and layout.is_planar and not in_colour:
        plane = frame.planes[0]
        dtype = np.dtype("u1" if bits <= 8 else ">u2" if layout.is_big_endian else "<u2")
        luma = np.asarray(memoryview(plane)).view(dtype).reshape(plane.height, -1)[:, : plane.width]
        luma = luma[::-1] if plane.line_size < 0 else luma
        if frame.color_range == ColorRange.JPEG or layout.name.startswith("yuvj"):
            luma.flags.writeable = False  # the decoder builds later frames on it
            return luma.astype(dtype.newbyteorder("="), copy=False)
        return cv2.LUT(luma, _full_range(8)) if bits <= 8 else _full_range(bits)[luma]
    if layout.is_bayer and layout.name.endswith(("16le", "16be")):
        bits = 16
    if bits <= 8:
        return np.array(frame.to_ndarray(format="rgb24"))
    return np.asarray(frame.to_ndarray(format="rgb48le"), np.uint16) >> max(0, 16 - bits)


@cache
def _full_range(bits: int) -> Picture:
    """Video keeps black at 16 and white at 235, of 255; this table undoes that."""
    stored = np.arange(256 if bits <= 8 else 65536) / 2 ** (bits - 8)
    values = np.clip((stored - 16) / 219, 0, 1) * (2**bits - 1)
    return np.asarray(values.round(), np.uint8 if bits <= 8 else np.uint16)
