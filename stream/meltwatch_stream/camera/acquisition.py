"""One spell of streaming: filled buffers in, batches out, and every frame accounted for."""

import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any, NamedTuple

from meltwatch_stream.camera.buffers import BufferReader
from meltwatch_stream.camera.ledger import Ledger
from meltwatch_stream.camera.library import DEVICE_ERRORS, gentl, harvesters, optional
from meltwatch_stream.camera.nodes import Nodes
from meltwatch_stream.camera.pixels import Layout
from meltwatch_stream.camera.pulse import Pulse
from meltwatch_stream.camera.rate import RateMeter
from meltwatch_stream.clock import MAX_LAG_S, UnixClock, steady_us
from meltwatch_stream.sources.source import Batch

FEWEST_BUFFERS = 4
MOST_BUFFERS = 4096
SPARE_BUFFERS = 16
FETCH_S = 20e-6
"""harvesters reads 0 as for ever."""
POLL_S = 100e-6, 1e-3
"""The shortest and longest sleep between looks at the stream: 2% of a frame period."""
IN_FLIGHT_S = 0.02
"""How long the frame that is on its way when the camera stops may take."""
CATCH_UP_US = 1_000_000
"""How long frames may keep arriving late."""


class _Arrival(NamedTuple):
    buffer: Any
    layout: Layout
    frame_id: int | None
    camera_us: int | None
    steady_us: int
    lost_before: Counter[str] | None


class Acquisition:
    """Buffers are polled for, because waiting inside genicam would stall every other thread."""

    def __init__(self, acquirer: Any, nodes: Nodes, fps: float | None, triggered: bool) -> None:
        self.pulse = Pulse()
        self._acquirer = acquirer
        self._stream = acquirer.data_streams[0].module
        self._nodes = nodes
        self._meter = None if triggered else RateMeter(fps)
        self._poll_s = min(max(0.02 / (fps or 1e6), POLL_S[0]), POLL_S[1])
        self._reader: BufferReader | None = None
        self._ledger = Ledger(fps, steady_us())
        self._unix = UnixClock()
        self._has_counter, self._timestamps, self._halted = True, True, False

        # Both hold buffers of the fixed pool, which bounds them.
        self._waiting: deque[_Arrival] = deque()
        self._lent: list[Any] = []
        self._free = 0

    @property
    def fps(self) -> float | None:
        """As stated, or as measured where that differs."""
        return self._ledger.fps

    @property
    def stays_late(self) -> bool:
        """The camera's memory does not empty, or its clock has slipped."""
        return (self._ledger.clock.late_for_us or 0) > CATCH_UP_US

    def start(self, buffer_mb: float, timestamps: bool) -> None:
        self._timestamps = timestamps
        stream, acquirer = self._stream, self._acquirer
        size = stream.payload_size if stream.defines_payload_size() else None
        affordable = int(buffer_mb * 1e6 / (size or self._nodes.read("PayloadSize")))
        useful = int(2 * MAX_LAG_S * self.fps) + SPARE_BUFFERS if self.fps else MOST_BUFFERS
        acquirer.num_buffers = max(
            min(affordable, useful, MOST_BUFFERS), FEWEST_BUFFERS, acquirer.min_num_buffers
        )
        acquirer.add_callback(acquirer.Events.INCOMPLETE_BUFFER, _OnIncomplete(self._count_bad))
        acquirer.start()
        self.pulse.excuse()
        self._has_counter = optional(stream, "num_awaiting_delivery") is not None

    def take(self, limit: int, timeout_s: float) -> Batch:
        if self._halted:
            return self._batch(limit)
        deadline_us = steady_us() + timeout_s * 1e6
        self._count_free()
        while self._lent:
            self._requeue(self._lent.pop())
        self._collect()
        while not (self._waiting or self._ledger.lost) and (left := deadline_us - steady_us()) > 0:
            time.sleep(min(self._poll_s, left / 1e6))
            self._collect()
        if self._meter and self._ledger.frames:
            self._meter.observe(self._ledger.frames, self._ledger.last_us)
            self._ledger.fps = self._meter.fps
        return self._batch(limit)

    def halt(self) -> None:
        """Stop the camera, even one that is gone. `take` still gives what it had sent."""
        if self._halted:
            return
        self._halted, halted_us, gone = True, steady_us(), False
        self._count_free()
        # A camera that was seen to fall silent may well have taken no frames since.
        in_step = self.pulse.since_any_s < MAX_LAG_S + 1 / (self.fps or 1)
        try:
            self._nodes.find("AcquisitionStop").execute()
            halted_us = steady_us()
            time.sleep(IN_FLIGHT_S)
            self._collect()
        except DEVICE_ERRORS:
            gone = True
        if in_step and (gone or self._ledger.backed_up):
            self._ledger.count_unseen(halted_us)

    def stop(self) -> Counter[str]:
        """Release the buffers, and return the frames that were never handed out."""
        self.halt()
        lost = self._ledger.lost + Counter(dropped=len(self._waiting))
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

    def _count_free(self) -> None:
        self._free = self._acquirer.num_buffers - len(self._waiting) - len(self._lent)
        if self._free <= 0:
            self.pulse.excuse()

    def _count_bad(self, cause: str) -> None:
        self.pulse.hear_bad(cause)
        self._ledger.count(cause)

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
        self.pulse.looked_us = began_us

    def _fetch(self) -> bool:
        """Whether there was a buffer, good or bad."""
        incomplete = self._ledger.lost.get("incomplete")
        buffer = self._acquirer.try_fetch(timeout=FETCH_S, is_raw=True)
        if isinstance(buffer, list):  # a camera with several streams
            buffer = buffer[0]
        if buffer is None:
            return incomplete != self._ledger.lost.get("incomplete")
        self._admit(buffer)
        return True

    def _admit(self, buffer: Any) -> None:
        now_us, ledger = steady_us(), self._ledger
        if self._reader is None:
            tick_hz = optional(self._acquirer.device.module, "timestamp_frequency")
            tick_hz = tick_hz or self._nodes.read("GevTimestampTickFrequency")
            self._reader = BufferReader(buffer, self._nodes, tick_hz)
            if not self._timestamps:
                self._reader.time_us = None
        reader = self._reader
        layout = reader.layout(buffer)
        if layout is None:
            self._count_bad("unreadable")
            self._requeue(buffer)
            return
        frame_id = reader.frame_id(buffer) if reader.frame_id else None
        camera_us = reader.time_us(buffer) if reader.time_us else None
        taken_us = ledger.arrive(frame_id, camera_us, self.pulse.looked_us, now_us)
        lost = None
        if ledger.lost:
            lost, ledger.lost = ledger.lost, Counter()
        self._waiting.append(_Arrival(buffer, layout, frame_id, camera_us, taken_us, lost))
        self._free -= 1
        ledger.ran_dry = self._free <= 0
        self.pulse.hear_good(now_us)

    def _batch(self, limit: int) -> Batch:
        waiting, oldest_us = self._waiting, steady_us() - MAX_LAG_S * 1e6
        if waiting and waiting[0].steady_us < oldest_us:
            self._skip_to(oldest_us)
        if not waiting:
            lost, self._ledger.lost = self._ledger.lost, Counter()
            return Batch(lost=lost)
        layout = waiting[0].layout
        following = takewhile(
            lambda each: each.layout is layout and not each.lost_before, islice(waiting, 1, limit)
        )
        buffers, _, ids, camera_us, taken_us, losses = zip(waiting[0], *following, strict=True)
        # Before they leave the queue: if the producer fails here, they are still counted.
        frames = [layout.decode(buffer.raw_buffer) for buffer in buffers]
        self._lent += (waiting.popleft().buffer for _ in buffers)
        offset_us = self._unix.offset_us()
        return Batch(
            frames=frames,
            t_us=[t_us + offset_us for t_us in taken_us],
            lost=losses[0] or {},
            camera_ids=None if ids[0] is None else ids,
            camera_t_us=None if camera_us[0] is None else camera_us,
            full_scale=layout.full_scale,
        )

    def _skip_to(self, oldest_us: float) -> None:
        """Give up the frames that have waited too long; they count before whatever comes next."""
        waiting, lost = self._waiting, Counter[str]()
        while waiting and waiting[0].steady_us < oldest_us:
            stale = waiting.popleft()
            lost.update(stale.lost_before, overrun=1)
            self._lent.append(stale.buffer)
        if waiting:
            lost.update(waiting[0].lost_before)
            waiting[0] = waiting[0]._replace(lost_before=lost)
        else:
            self._ledger.lost += lost


class _OnIncomplete(harvesters.Callback):  # type: ignore[misc]
    """harvesters requeues an incomplete buffer itself, and returns what it does for a timeout."""

    def __init__(self, count_bad: Callable[[str], None]) -> None:
        self._count_bad = count_bad

    def emit(self, context: object = None) -> None:
        self._count_bad("incomplete")
