"""Playing stored or simulated frames as if they came from a camera."""

import logging
import math
import time

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Frame, Size
from meltwatch_models.info import Capture
from meltwatch_stream.camera.settings import CameraSettings, Region
from meltwatch_stream.clock import MAX_LAG_S, now_us
from meltwatch_stream.sources.reader import FrameReader
from meltwatch_stream.sources.sensor import SensorLimits
from meltwatch_stream.sources.source import Batch
from meltwatch_stream.sources.stored import FileReader
from meltwatch_stream.sources.timeline import Timeline

DECODED_BYTES = 512 * 2**20
"""A looped or paced replay decodes its frames once, beforehand, if they fit in this."""

_DECODE_S = 0.02
log = logging.getLogger("meltwatch")


class Replay:
    """With `fps`, frames come on schedule and can be lost. Without, they wait to be taken."""

    def __init__(self, reader: FrameReader, fps: float | None = None, loop: int = 1) -> None:
        self.reader, self.fps = reader, fps
        self.timeline: Timeline | None = None
        """Files that are played once, and not as a camera, keep their own time."""
        if isinstance(reader, FileReader) and fps is None and loop == 1:
            self.timeline = Timeline.of(reader)
        self.sensor: SensorLimits | None = None
        self.first_error: InputError | None = None
        self.job: object = None
        """The job that the reader's own context last named."""
        self._end = math.inf if reader.length is None else reader.length * loop
        self._position = 0
        self._region: Region | None = None
        self._started_s: float | None = None
        self._last_us = 0
        self._decoded = _decode_all(reader) if fps or loop > 1 else []

    @property
    def capture(self) -> Capture | None:
        return self.reader.capture

    def take(self, limit: int, timeout_s: float) -> Batch:
        lost: dict[str, int] = {}
        due = self._end if self.fps is None else self._wait(self.fps, timeout_s, lost)
        count = int(min(limit, due - self._position))
        try:
            frames = self._read(count) if count > 0 else []
        except InputError as error:
            if self.first_error is None:
                log.error("%s", error)
                self.first_error = error
            frames, lost["unreadable"] = [], 1
            self._position += 1
        if frames and self.sensor is None:
            self.sensor = SensorLimits.of_frames(Size(*frames[0].shape))
        if (region := self._region) is not None:
            frames = [cropped(frame, region) for frame in frames]
        first = self._position
        self._position += len(frames)
        t_us = self._times(first, len(frames))
        messages = self.reader.context(range(first, self._position))
        for body in messages.values():
            self.job = body.get("job", self.job)
        return Batch(
            frames,
            t_us,
            lost,
            full_scale=self.reader.full_scale,
            context=[{**body, "t_us": t_us[index - first]} for index, body in messages.items()],
            ended=self._position >= self._end,
        )

    def end(self) -> None:
        due = 0
        if self.fps and self._started_s is not None:
            due = math.floor((time.perf_counter() - self._started_s) * self.fps) + 1
        self._end = min(self._end, max(due, self._position))

    def reconfigure(self, settings: CameraSettings) -> None:
        """Of a camera's settings, only the region can apply to frames already taken."""
        region = None if self.reader.is_cropped else settings.region
        if region is not None:
            cropped(self.reader.frame(0), region)
        self._region = region

    def close(self) -> None:
        self.reader.close()

    def _wait(self, fps: float, timeout_s: float, lost: dict[str, int]) -> float:
        """Sleep until a frame is due, skip those overdue, and return how many are due in all."""
        if self._started_s is None:
            self._started_s = time.perf_counter()
        early_s = self._started_s + self._position / fps - time.perf_counter()
        if early_s > 0:
            time.sleep(min(early_s, timeout_s))
        elapsed_s = time.perf_counter() - self._started_s
        due = min(self._end, math.floor(elapsed_s * fps) + 1)
        oldest = int(min(self._end, math.ceil((elapsed_s - MAX_LAG_S) * fps)))
        if oldest > self._position:
            lost["overrun"], self._position = oldest - self._position, oldest
        return due

    def _read(self, count: int) -> list[Frame]:
        """Up to `count` frames of one kind; an unreadable one is met first in the next call."""
        first = self._position % self.reader.length if self.reader.length else self._position
        if self._decoded:
            return self._decoded[first : first + count]
        frames = [self.reader.frame(first)]
        deadline_s = time.perf_counter() + _DECODE_S
        for index in range(first + 1, min(first + count, self.reader.length or first + count)):
            if time.perf_counter() > deadline_s:
                break
            try:
                frame = self.reader.frame(index)
            except InputError:
                break
            if not _alike(frame, frames[0]):
                break
            frames.append(frame)
        return frames

    def _times(self, first: int, count: int) -> list[int]:
        if self.timeline is not None:
            return list(self.timeline.t_us[first : first + count].tolist())
        unix_us = now_us()
        if self.fps is None or self._started_s is None:
            # Arrival times, kept distinct so that context can be joined on them.
            start_us = (
                unix_us - count
                if unix_us < self._last_us - 10**6
                else max(unix_us - count, self._last_us)
            )
            self._last_us = start_us + count
            return list(range(start_us + 1, self._last_us + 1))
        zero_us = unix_us - (time.perf_counter() - self._started_s) * 1e6
        step_us = 1e6 / self.fps
        return [int(zero_us + index * step_us) for index in range(first, first + count)]


def cropped(frame: Frame, region: Region | None) -> Frame:
    """What a camera that is set to `region` would have taken."""
    if region is None:
        return frame
    size = Size(*frame.shape)
    if region.x + region.width > size.width or region.y + region.height > size.height:
        raise InputError(f"camera.region reaches outside the frames, which are {size}")
    return frame[region.y : region.y + region.height, region.x : region.x + region.width].copy()


def _alike(frame: Frame, other: Frame) -> bool:
    return frame.shape == other.shape and frame.dtype == other.dtype


def _decode_all(reader: FrameReader) -> list[Frame]:
    """Every frame, if they are all readable, alike and within the budget; else none."""
    try:
        if (
            reader.length is None
            or (first := reader.frame(0)).nbytes * reader.length > DECODED_BYTES
        ):
            return []
        frames = [first]
        for index in range(1, reader.length):
            frames.append(reader.frame(index))
            if not _alike(frames[-1], first):
                return []
    except InputError:
        return []
    return frames
