"""Kept frames: their pixels, and why each was kept."""

from collections.abc import Iterable
from enum import IntEnum
from sqlite3 import Row
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Frame
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.store.compression import DamagedError, compress, decompress
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.rows import column, insert, select, value
from meltwatch_stream.store.summaries import place_of

Reason: TypeAlias = Literal[
    "all", "clip", "asked", "trace", "uncertain", "novel", "flagged", "disputed", "random"
]


class Worth(IntEnum):
    """When room runs out, a frame's life is in proportion to this. The values are stored."""

    ALL = 1
    CLIP = 4
    DENSE_TRACE = 16
    THINNED = 64
    """Every 16th frame of a clip, and every second one of the trace."""
    CHOSEN = 2000
    TRACE = 2048
    """Every fourth frame of the trace. It is not removed then, but cropped."""
    CROPPED = 16384
    RANDOM = 32768
    KEY = 2**24


WORTH: dict[Reason, Worth] = {
    "all": Worth.ALL, "clip": Worth.CLIP, "asked": Worth.CLIP, "trace": Worth.TRACE,
    "uncertain": Worth.CHOSEN, "novel": Worth.CHOSEN, "flagged": Worth.CHOSEN,
    "disputed": Worth.CHOSEN, "random": Worth.RANDOM,
}  # fmt: skip
RANK = {reason: rank for rank, reason in enumerate(WORTH)}
"""A frame that is wanted for several reasons records the last of them."""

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
        return cls(frame.shape[0], frame.shape[1], frame.dtype.name, compress(planes))

    def unpack(self, what: str = "the pixels") -> Frame:
        planes, size = np.frombuffer(decompress(self.planes, what), np.uint8), self[:2]
        try:
            values = np.stack(list(planes.reshape(-1, self.height * self.width)), axis=1)
            return values.view(np.dtype(self.type).newbyteorder("<")).reshape(size)
        except (ValueError, TypeError) as error:
            raise DamagedError(f"{what} are damaged ({error}); check the disk") from error


def add(
    db: Db, message: FrameMessage, reason: Reason, packed: Packed, worth: Worth | None = None
) -> None:
    """Keep a frame. One that is already kept takes the higher rank and worth."""
    worth = worth or WORTH[reason]
    known = db.execute(
        "SELECT id, reason, cropped FROM frames WHERE run = ? AND seq = ?",
        (message.run, message.seq),
    ).fetchone()
    if known is not None and known["cropped"]:
        db.execute("DELETE FROM frames WHERE id = ?", (known["id"],))
    elif known is not None:
        query = "UPDATE frames SET reason = ?, worth = max(worth, ?) WHERE id = ?"
        db.execute(query, (max(reason, known["reason"], key=RANK.__getitem__), worth, known["id"]))
        return
    added = insert(
        db, "frames", **_facts(message), reason=reason, worth=worth, bytes=len(packed.planes)
    )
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
    return found[0].unpack(f"the pixels of frame {seq} of run {run}")


def newest_run(db: Db) -> str:
    return str(value(db, "SELECT run FROM frames ORDER BY id DESC LIMIT 1") or "")


def newest_spaced(db: Db, most: int) -> list[Row]:
    """The newest run's last lit frames, newest first, without the close-set ones of clips."""
    query = """SELECT run, seq, t_us FROM frames WHERE run = ? AND verdict != 'idle'
               AND reason NOT IN ('all', 'clip', 'asked') AND NOT cropped
               ORDER BY seq DESC LIMIT ?"""
    return db.execute(query, (newest_run(db), most)).fetchall()


def seqs(db: Db, run: str) -> list[int]:
    """Those of a run's frames that are kept whole."""
    return column(db, "SELECT seq FROM frames WHERE run = ? AND NOT cropped ORDER BY seq", run)


def count_cropped(db: Db, run: str, first_seq: int = 0, last_seq: int = 2**62) -> int:
    query = "SELECT count(*) FROM frames WHERE run = ? AND seq BETWEEN ? AND ? AND cropped"
    return int(value(db, query, run, first_seq, last_seq))


def count_lit(db: Db, run: str, first_seq: int, last_seq: int) -> int:
    query = """SELECT count(*) FROM frames WHERE run = ? AND seq BETWEEN ? AND ?
               AND verdict != 'idle' AND NOT cropped"""
    return int(value(db, query, run, first_seq, last_seq))


def newest_lit(db: Db, most: int, reason: str | None, job: str | None) -> Iterable[Row]:
    """A job's unlabelled frames that were kept for `reason`; without one, all labelled frames."""
    lit = "SELECT * FROM frames WHERE verdict != 'idle' AND NOT cropped"
    if reason is None:
        return db.execute(f"{lit} AND label_id IS NOT NULL ORDER BY label_id DESC LIMIT ?", (most,))
    unlabelled = "reason = ?1 AND label_id IS NULL AND (?2 IS NULL OR job = ?2)"
    return db.execute(f"{lit} AND {unlabelled} ORDER BY id DESC LIMIT ?3", (reason, job, most))
