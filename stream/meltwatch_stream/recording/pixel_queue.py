"""Chosen frames on their way to disk."""

from collections import Counter

from meltwatch_models.frames import Frame
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.recording.window import JudgedBatch
from meltwatch_stream.store import frames
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.frames import WORTH, Packed, Reason
from meltwatch_stream.store.labelling import labels

QUEUE_BYTES = 128 * 2**20
_ROW_BYTES = 32 * 2**10  # storing even the smallest frame costs about as much as this many bytes
_BULK_SHARE = 0.8
_TRANSACTION_BYTES = 16 * 2**20


class PixelQueue:
    """Bounded in bytes. Clips may fill only part of it, which leaves room for single frames."""

    def __init__(self, folder: DataFolder, quota_bytes: int, dropped: Counter[str]) -> None:
        self.size_bytes = self.kept = 0
        self.problem: str | None = None
        self._folder, self._quota_bytes, self._dropped = folder, quota_bytes, dropped
        self._waiting: dict[int, tuple[FrameMessage, Reason, Frame]] = {}

    def add(self, batch: JudgedBatch, index: int, reason: Reason) -> None:
        message, pixels = batch.verdicts.messages[index], batch.frames
        if (known := self._waiting.get(message.seq)) is not None:
            if WORTH[reason] > WORTH[known[1]]:
                self._waiting[message.seq] = message, reason, known[2]
            return
        cap_bytes = QUEUE_BYTES * (_BULK_SHARE if reason in ("all", "clip") else 1)
        # A frame that was asked for is in the window already, so it takes no more memory.
        if pixels is None or (self.size_bytes > cap_bytes and reason != "asked"):
            self._dropped[reason] += 1
            return
        self._waiting[message.seq] = message, reason, pixels[index]
        self.size_bytes += pixels[index].nbytes

    def write(self, budget_bytes: float, only: range | None = None) -> int:
        """Store the oldest waiting frames up to about `budget_bytes`; return the bytes taken."""
        taken = 0
        seqs = iter([seq for seq in self._waiting if only is None or seq in only])
        while taken < budget_bytes:
            until_bytes, packed = min(budget_bytes, taken + _TRANSACTION_BYTES), []
            while taken < until_bytes and (seq := next(seqs, None)) is not None:
                message, reason, frame = self._waiting.pop(seq)
                self.size_bytes -= frame.nbytes
                taken += max(frame.nbytes, _ROW_BYTES)
                packed.append((message, reason, Packed.of(frame)))
            if not packed:
                break
            self._store(packed)
        return taken

    def _store(self, packed: list[tuple[FrameMessage, Reason, Packed]]) -> None:
        stored = False
        try:
            with self._folder.writing() as db:
                needed = sum(len(pixels.planes) for *_, pixels in packed)
                short = needed - frames.room(db, self._folder.path, self._quota_bytes)
                if short > 0 and frames.evict(db, short) < min(short, needed):
                    self.problem = "no room for pixels; free the disk, or raise recording.quota_gb"
                    return
                for each in packed:
                    frames.add(db, *each)
                seqs = [message.seq for message, *_ in packed]
                labels.refresh(db, packed[0][0].run, min(seqs), max(seqs))
            stored, self.problem = True, None
            self.kept += len(packed)
        finally:
            if not stored:
                self._dropped.update(reason for _, reason, _ in packed)
