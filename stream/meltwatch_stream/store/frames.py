"""Kept frames: their pixels, stored without loss, and why each was kept."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
import zstandard

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Frame
from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.store.folder import Db, get_state
from meltwatch_stream.store.summaries import place_of

Reason: TypeAlias = Literal[
    "all", "clip", "asked", "trace", "uncertain", "novel", "flagged", "disputed", "random"
]
WORTH: dict[Reason, int] = {
    "all": 1, "clip": 2, "asked": 3, "trace": 8, "uncertain": 16, "novel": 17, "flagged": 18,
    "disputed": 19, "random": 40,
}  # fmt: skip
"""How many times longer than `all` an unlabelled frame is kept when space runs out."""

RESERVE_BYTES = 1 << 30
"""Pixels leave this much of the disk for verdicts, alarms and labels."""


class Packed(NamedTuple):
    height: int
    width: int
    type: str
    planes: bytes

    @classmethod
    def of(cls, frame: Frame) -> Self:
        # High bytes vary little and low bytes are noise: apart, they compress better and faster.
        values = np.ascontiguousarray(frame, frame.dtype.newbyteorder("<"))
        planes = values.view(np.uint8).reshape(-1, frame.itemsize).T.tobytes()
        return cls(frame.shape[0], frame.shape[1], frame.dtype.name, zstandard.compress(planes, 1))

    def unpack(self) -> Frame:
        planes = np.frombuffer(zstandard.decompress(self.planes), np.uint8)
        values = np.stack(list(planes.reshape(-1, self.height * self.width)), axis=1)
        return values.view(np.dtype(self.type).newbyteorder("<")).reshape(self.height, self.width)


def add(db: Db, message: FrameMessage, reason: Reason, packed: Packed) -> None:
    """Keep a frame. One that is already kept takes the reason that is worth more."""
    known = db.execute(
        "SELECT id, reason FROM frames WHERE run = ? AND seq = ?", (message.run, message.seq)
    ).fetchone()
    if known is not None:
        if WORTH[reason] > WORTH[known["reason"]]:
            db.execute("UPDATE frames SET reason = ? WHERE id = ?", (reason, known["id"]))
        return
    added = db.execute(
        f"INSERT INTO frames VALUES (NULL, {', '.join('?' * 16)}, NULL)",
        (message.run, message.seq, message.t_us, *place_of(message.context), message.verdict,
         message.score, message.novelty, message.model, message.settings, reason,
         len(packed.planes)),
    )  # fmt: skip
    db.execute("INSERT INTO pixels VALUES (?, ?, ?, ?, ?)", (added.lastrowid, *packed))


def read(db: Db, run: str, seq: int) -> Frame:
    row = db.execute(
        "SELECT height, width, type, planes FROM frames JOIN pixels USING (id) "
        "WHERE run = ? AND seq = ?",
        (run, seq),
    ).fetchone()
    if row is None:
        raise InputError(f"the pixels of frame {seq} of run {run} were not kept, or are gone")
    return Packed(*row).unpack()


def room(db: Db, folder: Path, quota_bytes: int) -> int:
    """How many more bytes of pixels both the quota and the disk allow."""
    reusable = db.execute("SELECT * FROM pragma_freelist_count, pragma_page_size").fetchone()
    on_disk = shutil.disk_usage(folder).free + reusable[0] * reusable[1] - RESERVE_BYTES
    return int(min(quota_bytes - get_state(db, "pixel_bytes"), on_disk))


def evict(db: Db, wanted_bytes: int, most: int = 2000) -> int:
    """Remove the unlabelled frames that are oldest for their worth; return the bytes freed."""
    moment_us = now_us()
    candidates: list[tuple[float, int, int]] = []
    for reason, worth in WORTH.items():
        oldest: Iterable[tuple[int, int, int]] = db.execute(
            "SELECT id, t_us, bytes FROM frames WHERE reason = ? AND label_id IS NULL "
            "ORDER BY id LIMIT ?",
            (reason, most),
        )
        candidates += (((t_us - moment_us) / worth, each, size) for each, t_us, size in oldest)
    freed = 0
    for _, frame_id, size in sorted(candidates)[:most]:
        if freed >= wanted_bytes:
            break
        db.execute("DELETE FROM frames WHERE id = ?", (frame_id,))
        freed += size
    return freed
