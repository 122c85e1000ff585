"""Kept frames: their pixels, stored without loss, and why each was kept."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from sqlite3 import Row
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
import zstandard

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Frame
from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.store.folder import Db, get_state
from meltwatch_stream.store.rows import column, insert, select, value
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
    added = insert(db, "frames", **_facts(message), reason=reason, bytes=len(packed.planes))
    insert(db, "pixels", id=added, **packed._asdict())


def judge_anew(db: Db, message: FrameMessage) -> None:
    """Give a kept frame the time, place and verdict of another analysis of its recording."""
    facts = _facts(message)
    changes = ", ".join(f"{name} = :{name}" for name in facts)
    db.execute(f"UPDATE frames SET {changes} WHERE run = :run AND seq = :seq", facts)


def _facts(message: FrameMessage) -> dict[str, object]:
    names = "run", "seq", "t_us", "verdict", "score", "novelty", "model", "settings"
    return {name: getattr(message, name) for name in names} | place_of(message.context)._asdict()


def read(db: Db, run: str, seq: int) -> Frame:
    source = "frames JOIN pixels USING (id) WHERE run = ? AND seq = ?"
    if not (found := select(db, Packed, source, (run, seq))):
        raise InputError(f"the pixels of frame {seq} of run {run} were not kept, or are gone")
    return found[0].unpack()


def newest_run(db: Db) -> str:
    return str(value(db, "SELECT run FROM frames ORDER BY id DESC LIMIT 1") or "")


def newest_spaced(db: Db, most: int) -> list[Row]:
    """The newest run's last lit frames, newest first, without the close-set ones of clips."""
    query = """SELECT run, seq, t_us FROM frames WHERE run = ? AND verdict != 'idle'
               AND reason NOT IN ('all', 'clip', 'asked') ORDER BY seq DESC LIMIT ?"""
    return db.execute(query, (newest_run(db), most)).fetchall()


def seqs(db: Db, run: str) -> list[int]:
    return column(db, "SELECT seq FROM frames WHERE run = ? ORDER BY seq", run)


def count_lit(db: Db, run: str, first_seq: int, last_seq: int) -> int:
    query = "SELECT count(*) FROM frames WHERE run=? AND seq BETWEEN ? AND ? AND verdict != 'idle'"
    return int(value(db, query, run, first_seq, last_seq))


def newest_lit(db: Db, most: int, reason: str | None, job: str | None) -> Iterable[Row]:
    """A job's unlabelled frames that were kept for `reason`; without one, all labelled frames."""
    lit = "SELECT * FROM frames WHERE verdict != 'idle'"
    if reason is None:
        return db.execute(f"{lit} AND label_id IS NOT NULL ORDER BY label_id DESC LIMIT ?", (most,))
    unlabelled = "reason = ?1 AND label_id IS NULL AND (?2 IS NULL OR job = ?2)"
    return db.execute(f"{lit} AND {unlabelled} ORDER BY id DESC LIMIT ?3", (reason, job, most))


def room(db: Db, folder: Path, quota_bytes: int) -> int:
    """How many more bytes of pixels both the quota and the disk allow."""
    reusable = value(db, "PRAGMA freelist_count") * value(db, "PRAGMA page_size")
    on_disk = shutil.disk_usage(folder).free + reusable - RESERVE_BYTES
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
