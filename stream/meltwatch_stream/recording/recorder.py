"""The recorder's thread, and the monitor's cheap way of handing it work."""

import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence

from meltwatch_models.errors import MeltwatchError
from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import Recording
from meltwatch_stream.outputs.output import Output, Results
from meltwatch_stream.recording.choosing import Chooser
from meltwatch_stream.recording.clips import Clips
from meltwatch_stream.recording.key_frames import KeyFrames
from meltwatch_stream.recording.pixel_queue import QUEUE_BYTES, PixelQueue
from meltwatch_stream.recording.shadow import Shadow
from meltwatch_stream.recording.upkeep import Upkeep
from meltwatch_stream.recording.verdict_log import VerdictLog
from meltwatch_stream.recording.window import JudgedBatch, Window
from meltwatch_stream.settings.schema import RecordingSettings
from meltwatch_stream.store import preview
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.frames import Worth

MAX_UNWRITTEN = 60_000
"""Verdicts that may wait for a slow disk."""

_TURN_S = 0.01
"""Short, since a frame that is judged during a turn competes with it for the GIL."""
_BURST_S = 0.05
_PREVIEW_S = 0.045
_WORTH_A_WRITE_BYTES = 2 * 2**20
_WAIT_S = 20
_FROZEN_S = 5
_THINNED_CLIP = 16
log = logging.getLogger("meltwatch")


class Recorder(Output):
    """What it cannot keep up with is dropped and counted; a live source never waits for it."""

    def __init__(
        self,
        settings: RecordingSettings,
        folder: DataFolder,
        run: str,
        borrowed: bool,
        own_clock: Callable[[], int] | None = None,
    ) -> None:
        """`borrowed` frames lie in a camera's buffers, and are copied.

        A recording that is played on its `own_clock` waits until its chosen frames are stored.
        """
        self._unhurried = settings.mode == "all" or own_clock is not None
        self._settings, self._folder, self._borrowed = settings, folder, borrowed
        self._window = Window(int(settings.window_mb * 2**20))
        self._offered: deque[tuple[JudgedBatch, Sequence[bytes]]] = deque()
        self._accepted = self._refused = 0
        self._dropped: Counter[str] = Counter()
        self._verdicts = VerdictLog(folder, run, own_clock)
        self._pixels = PixelQueue(folder, settings, self._dropped, own_clock or now_us)
        self.upkeep = Upkeep(settings, folder, own_clock or now_us)
        self._chooser, self._shadow = Chooser(settings), Shadow()
        self._clips = Clips(settings, self._window)
        self._keys = KeyFrames(self._window)
        self._turns, self._progress = 0, ((0, 0), time.monotonic())
        self._previewed_s = 0.0
        self._problem: str | None = None
        self._turn, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._work, name="meltwatch-record", daemon=True)

    def start(self) -> None:
        self._thread.start()
        self.upkeep.start()

    def ask_for_clip(self, first_s: float, last_s: float, fps: float | None) -> None:
        self._clips.ask(first_s, last_s, fps)
        self._keys.ask(first_s, last_s)

    def send(self, results: Results) -> None:
        frames, verdicts, payloads, recipe = results
        owned = [frame.copy() for frame in frames] if self._borrowed else frames
        batch = self._window.add(verdicts, recipe, owned)
        if self._accepted - self._verdicts.written > MAX_UNWRITTEN:
            self._refused += len(payloads)
        else:
            self._accepted += len(payloads)
            self._offered.append((batch, payloads))

    def is_behind(self) -> bool:
        if self._problem or self._pixels.refusal:
            return False
        if self._unhurried:
            waiting_bytes = sum(batch.size_bytes for batch, _ in self._offered.copy())
            room_bytes = min(QUEUE_BYTES, self._settings.window_mb * 2**20) / 4
            if waiting_bytes + self._pixels.size_bytes > room_bytes:
                return True
        return self._accepted - self._verdicts.written > MAX_UNWRITTEN // 2

    def report(self) -> Recording:
        """Once closed, what was not written counts as dropped."""
        pixels, dropped = self._pixels, Counter(dict(self._dropped))
        dropped["verdicts"] = self._refused + self.unwritten
        if self._closing.is_set():
            dropped.update(pixels.waiting())
        problem = self._silence() or self._problem or pixels.problem or self.upkeep.problem
        horizon = None if pixels.horizon_days is None else round(pixels.horizon_days, 3)
        return Recording(pixels.kept, dict(dropped), problem, dict(pixels.evicted), horizon)

    @property
    def unwritten(self) -> int:
        """The verdicts that could not be stored by the end."""
        return self._accepted - self._verdicts.written if self._closing.is_set() else 0

    def _silence(self) -> str | None:
        """A frozen disk gives no error; the thread just does not come back."""
        progress, now_s = (self._turns, self._pixels.kept), time.monotonic()
        if progress != self._progress[0] or not self._thread.is_alive():
            self._progress = progress, now_s
        if (silent_s := now_s - self._progress[1]) < _FROZEN_S:
            return None
        return (
            f"the data folder {self._folder.path} has taken no write for {silent_s:.0f} s; check "
            "its disk, and whether another program holds it"
        )

    def secure(self, wanted: range = range(0)) -> None:
        """Write the verdicts so far, and what is left of the `wanted` frames. From any thread."""
        if not self._turn.acquire(timeout=_WAIT_S):
            raise MeltwatchError("the disk is too slow to store this now; try again")
        try:
            self._choose()
            self._verdicts.write()
            for batch in self._window.newest_first() if wanted else ():
                messages = batch.verdicts.messages
                if (
                    batch.frames
                    and messages[0].seq < wanted.stop
                    and messages[-1].seq >= wanted.start
                ):
                    for index, message in enumerate(messages):
                        if message.seq in wanted:
                            self._pixels.add(batch, index, "asked")
            self._pixels.write(math.inf, wanted)
        finally:
            self._turn.release()

    def close(self) -> None:
        self._closing.set()
        self.upkeep.close()
        self._thread.join(_WAIT_S)

    def _work(self) -> None:
        everything, credit_bytes, closing = self._unhurried, 0.0, False
        rate = self._settings.max_mb_per_s * 1e6
        while not closing:
            self._turns += 1
            closing = self._closing.wait(_TURN_S / 2 if everything else _TURN_S)
            credit_bytes = min(credit_bytes + rate * _TURN_S, rate * _BURST_S)
            try:
                with self._turn:
                    self._choose(closing)
                    if due := closing or self._verdicts.is_due:
                        self._verdicts.write()
                        self._shadow.save(self._folder)
                        self._problem = None
                    if closing or everything:
                        self._pixels.write(math.inf)
                    elif due or (
                        self._pixels.size_bytes > _WORTH_A_WRITE_BYTES
                        and credit_bytes >= rate * _BURST_S
                    ):
                        credit_bytes -= self._pixels.write(credit_bytes)
            except Exception as error:  # shown in `status`; a dead thread would be silent
                if self._problem is None:
                    log.error("recording fails: %s", error)
                self._problem = str(error)

    def _choose(self, closing: bool = False) -> None:
        batches = []
        for _ in range(len(self._offered)):
            batch, payloads = self._offered.popleft()
            self._verdicts.add(batch.verdicts.messages, payloads)
            batches.append(batch)
        disputed = list(self._shadow.disputed(batches)) if batches else []
        if batches and time.monotonic() - self._previewed_s > _PREVIEW_S:
            self._previewed_s = time.monotonic()
            if (frames := batches[-1].frames) and preview.is_wanted(self._folder):
                preview.write(self._folder, batches[-1].verdicts.messages[-1], frames[-1])
        if self._settings.mode == "verdicts":
            return
        for batch, index in disputed:
            if self._chooser.is_new(batch, index, "disputed"):
                self._pixels.add(batch, index, "disputed")
        for batch in batches:
            for chosen in self._chooser.choose(batch):
                self._pixels.add(batch, *chosen)
            for index in (
                range(len(batch.verdicts.messages)) if self._settings.mode == "all" else ()
            ):
                self._pixels.add(batch, index, "all")
        now_s = batches[-1].verdicts.at_s[-1] if batches else -math.inf
        for message, frame in self._keys.choose(math.inf if closing else now_s):
            self._pixels.add_frame(message, frame, "clip", Worth.KEY)
        for batch, index in self._clips.cut(batches):
            dense = batch.verdicts.messages[index].seq % _THINNED_CLIP
            self._pixels.add(batch, index, "clip", Worth.CLIP if dense else Worth.THINNED)
