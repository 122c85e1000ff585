"""Verdicts on their way to disk."""

import time
from collections.abc import Callable, Sequence
from itertools import groupby

from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.store import runs, summaries, verdicts
from meltwatch_stream.store.folder import DataFolder

_SEGMENT_S, _SEGMENT_FRAMES = 1.0, 10_000


class VerdictLog:
    """What fails to be written stays, and is tried again with the next segment."""

    def __init__(
        self, folder: DataFolder, run: str, own_clock: Callable[[], int] | None = None
    ) -> None:
        self._now_us, self._recorded = own_clock or now_us, own_clock is not None
        self.written = 0
        self._folder, self._run = folder, run
        self._messages: list[FrameMessage] = []
        self._payloads: list[bytes] = []
        self._last_seq, self._tried_s, self._failing = -1, time.monotonic(), False

    def add(self, messages: Sequence[FrameMessage], payloads: Sequence[bytes]) -> None:
        self._messages += messages
        self._payloads += payloads

    @property
    def is_due(self) -> bool:
        full = len(self._messages) > _SEGMENT_FRAMES and not self._failing
        return full or time.monotonic() - self._tried_s > _SEGMENT_S

    def write(self) -> None:
        self._tried_s, self._failing = time.monotonic(), True
        last_seq, start = self._last_seq, 0
        with self._folder.writing() as db:
            runs.mark_alive(db, self._run, self._now_us())
            for _, of_job in groupby(
                self._messages, lambda each: each.context and each.context.job
            ):
                messages = list(of_job)
                payloads = self._payloads[start : start + len(messages)]
                verdicts.append(db, messages[0], messages[-1].seq, payloads)
                summaries.add(db, messages, last_seq, self._recorded)
                last_seq, start = messages[-1].seq, start + len(messages)
        self.written += start
        self._messages, self._payloads, self._last_seq, self._failing = [], [], last_seq, False
