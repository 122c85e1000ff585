"""Spans: when frames came without a break. They are the proof that a job was watched."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.rows import insert, select

BREAK_US = 1_000_000
"""Frames further apart than this, either way in time, lie in different spans."""
LOST_HERE = """lost - iif(lost, (
    SELECT ifnull(sum(lost), 0) FROM spans
    WHERE run = {0}.run AND first_seq BETWEEN {0}.first_seq AND {0}.last_seq), 0)"""
"""In SQL, a stretch's lost frames less those of a break, which were taken somewhere else."""


class Span(NamedTuple):
    job: str | None
    run: str
    first_seq: int
    last_seq: int
    first_us: int
    last_us: int
    lost: int
    """Frames lost in the break before it."""


def add(db: Db, messages: Sequence[FrameMessage]) -> list[Sequence[FrameMessage]]:
    """Note a run's next frames, which are of one job, and return them cut at their breaks."""
    run, job = messages[0].run, messages[0].context and messages[0].context.job
    steps_us = np.diff([each.t_us for each in messages])
    cuts = (np.flatnonzero(np.abs(steps_us) > BREAK_US) + 1).tolist()
    pieces = [messages[start:end] for start, end in pairwise([0, *cuts, len(messages)])]
    for piece in pieces:
        first, last = piece[0], piece[-1]
        span = Span(job or None, run, first.seq, last.seq, first.t_us, last.t_us, 0)
        for before in select(
            db, Span, "spans WHERE run = ? ORDER BY first_seq DESC LIMIT 1", [run]
        ):
            if abs(first.t_us - before.last_us) > BREAK_US:
                span = span._replace(lost=first.seq - before.last_seq - 1)
            elif before.job == span.job:
                span = span._replace(first_seq=before.first_seq)
        longer = "UPDATE SET last_seq = excluded.last_seq, last_us = excluded.last_us"
        insert(db, "spans", longer, **span._asdict())
    return pieces


def of_job(db: Db, job: str) -> list[Span]:
    """In the order in which they were seen, whatever the clock did."""
    return select(db, Span, "spans WHERE job = ? ORDER BY rowid", (job,))


def add_laser_off(db: Db, job: str, times_us: tuple[int, int]) -> None:
    """Note, or lengthen, a time in which the cell kept saying that the laser was off."""
    row = {"job": job, "first_us": times_us[0], "last_us": times_us[1]}
    insert(db, "laser_off", "UPDATE SET last_us = excluded.last_us", **row)


def laser_off(db: Db, job: str, first_us: int, last_us: int) -> list[tuple[int, int]]:
    """Those of these times that may reach into the given one."""
    rows = db.execute(
        """SELECT first_us, last_us FROM laser_off WHERE job = ?1 AND first_us BETWEEN ifnull((
               SELECT max(first_us) FROM laser_off WHERE job = ?1 AND first_us <= ?2
           ), ?2) AND ?3""",
        (job, first_us, last_us),
    )
    return [(since_us, until_us) for since_us, until_us in rows]
