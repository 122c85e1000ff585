"""Chosen frames on their way to disk."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from meltwatch_models.frames import Frame
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.recording.window import JudgedBatch
from meltwatch_stream.settings.schema import RecordingSettings
from meltwatch_stream.store import frames
from meltwatch_stream.store.folder import DataFolder, Db
from meltwatch_stream.store.frames import RANK, RESERVE_BYTES, WORTH, Packed, Reason, Worth
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.retention import eviction

QUEUE_BYTES = 128 * 2**20
_ROW_BYTES = 32 * 2**10  # storing even the smallest frame costs about as much as this many bytes
_BULK_SHARE = 0.8
_TRANSACTION_BYTES = 16 * 2**20
_JOURNAL_BYTES = 32 * 2**20, 2**30
"""The least and the most that the journal may take; between them, a tenth of the quota."""
_SHORT_FOR_US = 3600 * 10**6
_REMEDY = "move old jobs to an archive, free the disk, or raise the recording's quota"


class _Waiting(NamedTuple):
    message: FrameMessage
    reason: Reason
    worth: Worth
    frame: Frame


class PixelQueue:
    """Bounded in bytes. Clips may fill only part of it, which leaves room for single frames."""

    def __init__(
        self,
        folder: DataFolder,
        settings: RecordingSettings,
        dropped: Counter[str],
        now_us: Callable[[], int],
    ) -> None:
        self.size_bytes = self.kept = 0
        self.evicted: Counter[str] = Counter()
        self.horizon_days: float | None = None
        self.refusal: str | None = None
        """Why the last pixels were not stored."""
        self._folder, self._settings, self._dropped = folder, settings, dropped
        self._now_us, self._short_us = now_us, -math.inf
        self._crowding: str | None = None
        self._waiting: dict[int, _Waiting] = {}

    @property
    def problem(self) -> str | None:
        if self._now_us() - self._short_us < _SHORT_FOR_US and not self.refusal:
            return (
                f"evidence lasts only {self.horizon_days or 0:.2g} days, not the "
                f"{self._settings.keep_days:g} that it should; {_REMEDY}"
            )
        return self.refusal or self._crowding

    def waiting(self) -> Counter[str]:
        return Counter(each.reason for each in self._waiting.copy().values())

    def add(
        self, batch: JudgedBatch, index: int, reason: Reason, worth: Worth | None = None
    ) -> None:
        pixels = batch.frames
        frame = None if pixels is None else pixels[index]
        self.add_frame(batch.verdicts.messages[index], frame, reason, worth or WORTH[reason])

    def add_frame(
        self, message: FrameMessage, frame: Frame | None, reason: Reason, worth: Worth
    ) -> None:
        if (known := self._waiting.get(message.seq)) is not None:
            reason = max(reason, known.reason, key=RANK.__getitem__)
            self._waiting[message.seq] = known._replace(
                reason=reason, worth=max(worth, known.worth)
            )
            return
        is_bulk = reason in ("all", "clip") and worth < Worth.KEY
        cap_bytes = QUEUE_BYTES * (_BULK_SHARE if is_bulk else 1)
        # A frame that was asked for is in the window already, so it takes no more memory.
        if frame is None or (self.size_bytes > cap_bytes and reason != "asked"):
            self._dropped[reason] += 1
            return
        self._waiting[message.seq] = _Waiting(message, reason, worth, frame)
        self.size_bytes += frame.nbytes

    def write(self, budget_bytes: float, only: range | None = None) -> int:
        """Store the oldest waiting frames up to about `budget_bytes`; return the bytes taken."""
        taken, most_bytes = 0, min(_TRANSACTION_BYTES, self._settings.quota_bytes / 20 + 1)
        seqs = iter([seq for seq in self._waiting if only is None or seq in only])
        while taken < budget_bytes:
            until_bytes, chosen = min(budget_bytes, taken + most_bytes), []
            while taken < until_bytes and (seq := next(seqs, None)) is not None:
                chosen.append(self._waiting[seq])
                taken += max(chosen[-1].frame.nbytes, _ROW_BYTES)
            if not chosen:
                break
            self._store(chosen)
        return taken

    def _store(self, chosen: list[_Waiting]) -> None:
        stored = False
        try:
            packed = [Packed.of(each.frame) for each in chosen]
            with self._folder.writing() as db:
                evicted, self.refusal = self._make_room(
                    db, sum(len(each.planes) for each in packed)
                )
                if not self.refusal:
                    for each, pixels in zip(chosen, packed, strict=True):
                        frames.add(db, each.message, each.reason, pixels, each.worth)
                    seqs = [each.message.seq for each in chosen]
                    labels.refresh(db, chosen[0].message.run, min(seqs), max(seqs))
                self.horizon_days = eviction.horizon_days(db, self._now_us())
            self.evicted = self.evicted + evicted.frames  # a new one, since `status` reads it
            if evicted.too_early:
                self._short_us = self._now_us()
            if stored := not self.refusal:
                self.kept += len(chosen)
        finally:
            for each in chosen:
                self.size_bytes -= self._waiting.pop(each.message.seq).frame.nbytes
            if not stored:
                self._dropped.update(each.reason for each in chosen)

    def _make_room(self, db: Db, needed: int) -> tuple[eviction.Evicted, str | None]:
        """What had to go, and why there is no room if there is none."""
        quota, done = self._settings.quota_bytes, eviction.Evicted()
        least, most = _JOURNAL_BYTES
        if (journal := self._folder.journal_bytes) > min(max(quota / 10, least), most):
            return done, (
                "no pixels are recorded while another program keeps reading the data folder, "
                f"since that has grown its journal to {journal / 1e6:.0f} MB; end that program"
            )
        room = eviction.room(db, self._folder, quota)
        self._crowding = None
        if room.on_disk < -RESERVE_BYTES / 2:
            self._crowding = f"the disk of {self._folder.path} is nearly full; free it"
        elif room.over_quota:
            self._crowding = f"verdicts fill over half of the quota, which is exceeded; {_REMEDY}"
        # What others take of the disk is won back slowly, since they may soon return it.
        short = max(needed - room.in_quota, min(needed - room.on_disk, 2 * needed))
        if short > 0:
            done = eviction.evict(db, short, self._now_us(), self._settings.keep_days)
        if done.exhausted and done.freed_bytes < min(short, needed):
            return done, f"no room for pixels; {_REMEDY}"
        return done, None
