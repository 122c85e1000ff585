"""One spell of streaming: filled buffers in, batches out, and every frame accounted for."""

import time
from collections import Counter, deque
from contextlib import suppress
from typing import Any, NamedTuple

from meltwatch_stream.camera.buffers import BufferReader
from meltwatch_stream.camera.clock import CameraClock, UnixClock, steady_us
from meltwatch_stream.camera.frame_ids import missing_between
from meltwatch_stream.camera.library import DEVICE_ERRORS, gentl, harvesters, optional
from meltwatch_stream.camera.nodes import Nodes
from meltwatch_stream.camera.pixels import Layout
from meltwatch_stream.sources.source import MAX_LAG_S, Batch

FEWEST_BUFFERS = 4
MOST_BUFFERS = 4096
SPARE_BUFFERS = 16
FETCH_S = 20e-6
"""harvesters reads 0 as for ever."""
POLL_S = 100e-6, 1e-3
"""The shortest and longest sleep between looks at the stream: 2% of a frame period."""


class _Arrival(NamedTuple):
    buffer: Any
    layout: Layout
    frame_id: int | None
    camera_us: int | None
    steady_us: int
    lost_before: Counter[str] | None


class Acquisition:
    """Buffers are polled for, because waiting inside genicam would stall every other thread."""

    def __init__(self, acquirer: Any, nodes: Nodes, fps: float | None, buffer_mb: float) -> None:
        self._acquirer = acquirer
        self._stream = acquirer.data_streams[0].module
        self._nodes = nodes
        self._fps = fps
        self._buffer_mb = buffer_mb
        self._poll_s = min(max(0.02 / (fps or 1e6), POLL_S[0]), POLL_S[1])
        self._reader: BufferReader | None = None
        self._camera_clock = CameraClock()
        self._unix = UnixClock()
        self._has_counter = True

        # Both hold buffers of the fixed pool, which bounds them.
        self._waiting: deque[_Arrival] = deque()
        self._lent: list[Any] = []
        self._free = 0
        self._ran_dry = False
        """The newest arrival took the last free buffer, so a gap after it is our own doing."""
        self._lost: Counter[str] = Counter()
        """Since the newest arrival."""
        self._last_id: int | None = None
        self._bad_since_id = self._first_bad_us = 0
        self._last_us = self._looked_us = self._good_us = self._heard_us = steady_us()
        self.bad_streak: Counter[str] = Counter()
        """The unusable buffers since the last good one."""

    # These end at the last look at the stream, so that a paused monitor blames no camera.
    @property
    def since_good_s(self) -> float:
        return (self._looked_us - self._good_us) / 1e6

    @property
    def since_any_s(self) -> float:
        return (self._looked_us - self._heard_us) / 1e6

    @property
    def bad_for_s(self) -> float:
        """From the first to the last buffer of `bad_streak`."""
        return (self._heard_us - self._first_bad_us) / 1e6 if self.bad_streak else 0

    def start(self) -> None:
        stream, acquirer = self._stream, self._acquirer
        size = stream.payload_size if stream.defines_payload_size() else None
        affordable = int(self._buffer_mb * 1e6 / (size or self._nodes.read("PayloadSize")))
        useful = int(2 * MAX_LAG_S * self._fps) + SPARE_BUFFERS if self._fps else MOST_BUFFERS
        acquirer.num_buffers = max(
            min(affordable, useful, MOST_BUFFERS), FEWEST_BUFFERS, acquirer.min_num_buffers
        )
        acquirer.add_callback(acquirer.Events.INCOMPLETE_BUFFER, _OnIncomplete(self))
        acquirer.start()
        self._last_us = self._looked_us = self._good_us = self._heard_us = steady_us()
        self._has_counter = optional(stream, "num_awaiting_delivery") is not None

    def take(self, limit: int, timeout_s: float) -> Batch:
        deadline_us = steady_us() + timeout_s * 1e6
        self._free = self._acquirer.num_buffers - len(self._waiting) - len(self._lent)
        while self._lent:
            self._requeue(self._lent.pop())
        self._collect()
        while not (self._waiting or self._lost) and (left := deadline_us - steady_us()) > 0:
            time.sleep(min(self._poll_s, left / 1e6))
            self._collect()
        return self._batch(limit)

    def stop(self) -> Counter[str]:
        """Stop, even a camera that is gone, and return the frames that were never handed out."""
        with suppress(*DEVICE_ERRORS):
            if self._acquirer.is_acquiring():
                self._nodes.find("AcquisitionStop").execute()
                self._collect()
        lost = self._lost + Counter(dropped=len(self._waiting))
        for arrival in self._waiting:
            lost.update(arrival.lost_before)
        self._waiting.clear()
        self._lent.clear()
        try:
            self._acquirer.stop()
        except DEVICE_ERRORS:
            # harvesters gives up when the camera does not answer, with the stream still running.
            with suppress(*DEVICE_ERRORS):
                self._stream.stop_acquisition(gentl.ACQ_STOP_FLAGS_LIST.ACQ_STOP_FLAGS_KILL)
        return lost

    def count_bad(self, cause: str) -> None:
        self._heard_us = steady_us()
        if not self.bad_streak:
            self._first_bad_us = self._heard_us
        self._lost[cause] += 1
        self.bad_streak[cause] += 1
        self._bad_since_id += 1

    def _requeue(self, buffer: Any) -> None:
        self._stream.queue_buffer(buffer, False)  # False: do not spend time on zeroing it

    def _collect(self) -> None:
        """Take over every filled buffer, so that all later ones are known to be newer than now."""
        began_us = steady_us()
        count = self._stream.num_awaiting_delivery if self._has_counter else MOST_BUFFERS
        for _ in range(count):
            # A fetch times out without even looking if this thread is paused at the wrong moment.
            if not (self._fetch() or (self._has_counter and self._fetch())):
                break
        self._looked_us = began_us

    def _fetch(self) -> bool:
        """Whether there was a buffer, good or bad."""
        bad = self._bad_since_id
        buffer = self._acquirer.try_fetch(timeout=FETCH_S, is_raw=True)
        if isinstance(buffer, list):  # a camera with several streams
            buffer = buffer[0]
        if buffer is None:
            return bad != self._bad_since_id
        self._admit(buffer)
        return True

    def _admit(self, buffer: Any) -> None:
        now_us = steady_us()
        if self._reader is None:
            tick_hz = optional(self._acquirer.device.module, "timestamp_frequency")
            tick_hz = tick_hz or self._nodes.read("GevTimestampTickFrequency")
            self._reader = BufferReader(buffer, self._nodes, tick_hz)
        reader = self._reader
        layout = reader.layout(buffer)
        if layout is None:
            self.count_bad("unreadable")
            self._requeue(buffer)
            return

        frame_id = reader.frame_id(buffer) if reader.frame_id else None
        gap = self._bad_since_id
        if frame_id is not None and self._last_id is not None and frame_id != self._last_id + 1:
            elapsed_s = (now_us - self._last_us) / 1e6
            gap = max(gap, missing_between(self._last_id, frame_id, elapsed_s, self._fps))
            if gap > self._bad_since_id:
                self._lost["overrun" if self._ran_dry else "dropped"] += gap - self._bad_since_id
        self._free -= 1
        self._ran_dry = self._free <= 0

        camera_us = reader.time_us(buffer) if reader.time_us else None
        if camera_us is not None:
            taken_us = self._camera_clock.place(camera_us, self._looked_us, now_us)
        elif self._fps:
            # It arrived some time since the last look; the frame rate says about when.
            due_us = self._last_us + int((gap + 1) * 1e6 / self._fps)
            taken_us = min(max(due_us, self._looked_us), now_us)
        else:
            taken_us = now_us

        lost = None
        if self._lost:
            lost, self._lost = self._lost, Counter()
        self._waiting.append(_Arrival(buffer, layout, frame_id, camera_us, taken_us, lost))
        self._last_id, self._last_us, self._bad_since_id = frame_id, taken_us, 0
        self._good_us = self._heard_us = now_us
        self.bad_streak.clear()

    def _batch(self, limit: int) -> Batch:
        waiting = self._waiting
        lost: dict[str, int] = {}

        def add(losses: dict[str, int] | None) -> None:
            for cause, count in (losses or {}).items():
                lost[cause] = lost.get(cause, 0) + count

        oldest_us = steady_us() - MAX_LAG_S * 1e6
        while waiting and waiting[0].steady_us < oldest_us:
            stale = waiting.popleft()
            add(stale.lost_before)
            add({"overrun": 1})
            self._lent.append(stale.buffer)
        if not waiting:
            add(self._lost)
            self._lost.clear()
            return Batch(lost=lost)

        run = [waiting.popleft()]
        layout = run[0].layout
        add(run[0].lost_before)
        while len(run) < limit and waiting:
            if waiting[0].lost_before or waiting[0].layout is not layout:
                break
            run.append(waiting.popleft())
        buffers, _, ids, camera_us, taken_us, _ = zip(*run, strict=True)
        self._lent += buffers
        offset_us = self._unix.offset_us()
        return Batch(
            frames=[layout.decode(buffer.raw_buffer) for buffer in buffers],
            t_us=[t_us + offset_us for t_us in taken_us],
            lost=lost,
            camera_ids=None if ids[0] is None else ids,
            camera_t_us=None if camera_us[0] is None else camera_us,
            full_scale=layout.full_scale,
        )


class _OnIncomplete(harvesters.Callback):  # type: ignore[misc]
    """harvesters requeues an incomplete buffer itself, and returns what it does for a timeout."""

    def __init__(self, acquisition: Acquisition) -> None:
        self._acquisition = acquisition

    def emit(self, context: object = None) -> None:
        self._acquisition.count_bad("incomplete")
