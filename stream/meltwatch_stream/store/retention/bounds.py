"""Bounds on what eviction leaves alone: frames labelled good, and verdicts outside any job."""

import time
from collections.abc import Callable

from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.labelling.labels import GOOD
from meltwatch_stream.store.retention.eviction import protected_bytes

GOOD_SHARE = 0.25
"""Of the quota."""
_ROWS_AT_ONCE = 10_000

# Jobs and reasons take turns, so that one long trace cannot crowd out other jobs, the random
# sample or the false alarms. Within each, those that would last anyway come first; but the
# sample's order is a hash alone, which prefers no score or time.
_SURPLUS = """
    SELECT id, label_id FROM (
        SELECT *, sum(iif(cropped, 0, bytes)) OVER (ORDER BY turn, id) AS total FROM (
            SELECT frames.id, label_id, bytes, cropped, row_number() OVER (
                PARTITION BY job, reason
                ORDER BY iif(reason = 'random', 0, -worth), frames.id * 40503 % 65521) AS turn
            FROM frames INDEXED BY frames_labelled
            CROSS JOIN labels ON labels.id = label_id
            CROSS JOIN label_sets ON label_sets.id = label_set
            WHERE label_id IS NOT NULL AND NOT surplus AND label = ?
            AND NOT (origin = 'person' AND first_seq = last_seq)))
    WHERE total > ? OR cropped ORDER BY id"""

_WITHOUT_JOB = """
    SELECT rowid FROM {0} old WHERE run = ?1 AND last_seq <= ?2 AND job IS NULL
    AND NOT EXISTS (SELECT 1 FROM labels WHERE run = ?1
                    AND last_seq >= old.first_seq AND first_seq <= old.last_seq)"""


def bound_good_frames(
    folder: DataFolder, quota_bytes: int, go_on: Callable[[], bool] = lambda: True
) -> None:
    """Let frames labelled good beyond their share be evicted. They train for as long as they last.

    A frame that a person labelled singly is never among them.
    """
    with folder.reading() as db:
        if protected_bytes(db) <= GOOD_SHARE * quota_bytes:
            return
        surplus = [*map(tuple, db.execute(_SURPLUS, (GOOD, GOOD_SHARE * quota_bytes)))]
    query = "UPDATE frames SET surplus = 1 WHERE id = ? AND label_id = ?"
    _in_turns(folder, query, surplus, go_on)


def expire_without_job(
    folder: DataFolder, until_us: int, go_on: Callable[[], bool] = lambda: True
) -> None:
    """Remove the verdicts and stretches from before `until_us` that have no job and no label."""
    # A run's name begins with the wall clock, which tells a recent replay of old frames apart.
    named_before = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(max(0, until_us) // 10**6))
    query = """SELECT run, max(last_seq) FROM stretches
               WHERE job IS NULL AND last_us < ? AND run < ? GROUP BY run"""
    with folder.reading() as db:
        ends = db.execute(query, (until_us, named_before)).fetchall()
    for run, end in ends:
        for table in ("verdicts", "spans", "stretches"):
            with folder.reading() as db:
                rows = [*map(tuple, db.execute(_WITHOUT_JOB.format(table), (run, end)))]
            _in_turns(folder, f"DELETE FROM {table} WHERE rowid = ?", rows, go_on)


def _in_turns(
    folder: DataFolder, query: str, rows: list[tuple[int, ...]], go_on: Callable[[], bool]
) -> None:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        if start:
            folder.give_way()
        if not go_on():
            return
        with folder.writing() as db:
            db.executemany(query, rows[start : start + _ROWS_AT_ONCE])
