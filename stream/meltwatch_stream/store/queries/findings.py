"""Inspection against monitor: each finding in a job, and whether an alarm caught it."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby
from operator import itemgetter
from sqlite3 import Row
from typing import NamedTuple

from meltwatch_stream.messages import Alarm
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.labelling.labels import GOOD
from meltwatch_stream.store.rows import insert, value
from meltwatch_stream.store.summaries import Place

_PLACE = ", ".join(Place._fields)
_LABELS_OF_JOB = """
    (SELECT run, min(first_seq) AS first, max(last_seq) AS last FROM spans
     WHERE job = :job GROUP BY run) AS own
    CROSS JOIN labels ON labels.run = own.run AND last_seq >= first AND first_seq <= last
    JOIN label_sets ON label_sets.id = label_set
    WHERE undone_us IS NULL AND :job IN (
        SELECT job FROM spans WHERE run = own.run AND first_seq <= labels.last_seq
        AND last_seq >= labels.first_seq)"""


class InspectionFinding(NamedTuple):
    label: str
    place: Place
    """The middle of the frames that it may lie in; without frames, where the inspection put it."""
    t_us: int | None
    alarm: str | None
    """The id of an alarm that was raised for any of those frames."""
    judged: int
    flagged: int
    """Frames, in the millimetres of path that it touches."""


def add_unseen(
    db: Db,
    label_set: int,
    line: int,
    job: str,
    label: str,
    bounds: Mapping[str, tuple[float, float]],
) -> None:
    """Keep a finding that matches no frame, at the middle of its bounds."""
    middle = {axis: sum(ends) / 2 for axis, ends in bounds.items() if math.isfinite(sum(ends))}
    place = {axis: round(middle[axis]) for axis in ("layer", "track") if axis in middle}
    set_us = value(db, "SELECT t_us FROM label_sets WHERE id = ?", label_set)
    insert(
        db, "unseen_findings", job=job, set_us=set_us, line=line, label=label, **place,
        **{f"{axis}_mm": middle.get(axis) for axis in "xyz"},
    )  # fmt: skip


def of_job(db: Db, job: str, alarms: Sequence[Alarm]) -> list[InspectionFinding]:
    """By import and row, those without frames last. Any of `alarms` counts as catching one."""
    found, alarmed = {}, _AlarmedFrames(alarms)
    rows = db.execute(
        f"""SELECT t_us, somewhere, label, labels.run, first_seq, last_seq
            FROM {_LABELS_OF_JOB} AND somewhere ORDER BY 1, 2, 4, 5""",
        {"job": job},
    )
    for (set_us, number, label), alike in groupby(rows.fetchall(), itemgetter(0, 1, 2)):
        ranges = [row[3:] for row in alike]
        stretches = [each for span in ranges for each in _stretches(db, *span)]
        *place, t_us, _, _ = stretches[len(stretches) // 2]
        alarm = next(filter(None, (alarmed.within(*span) for span in ranges)), None)
        judged, flagged = (sum(each[name] for each in stretches) for name in ("judged", "defect"))
        found[set_us, False, number] = InspectionFinding(
            label, Place(*place), t_us, alarm, judged, flagged
        )
    unseen = f"""SELECT set_us, line, label, {_PLACE} FROM unseen_findings WHERE job = ?
                 AND set_us NOT IN (SELECT t_us FROM label_sets WHERE undone_us NOT NULL)"""
    for set_us, line, label, *place in db.execute(unseen, (job,)):
        found[set_us, True, line] = InspectionFinding(label, Place(*place), None, None, 0, 0)
    return [found[key] for key in sorted(found)]


def count_labelled_defects(db: Db, job: str) -> int:
    """The labels of a defect that people gave to a job's frames, unless overridden."""
    query = f"""SELECT count(*) FROM {_LABELS_OF_JOB} AND label != :good AND NOT somewhere AND (
                    EXISTS (SELECT 1 FROM frames WHERE label_id = labels.id) OR NOT EXISTS (
                        SELECT 1 FROM frames WHERE run = labels.run
                        AND seq BETWEEN first_seq AND last_seq))"""
    return int(db.execute(query, {"job": job, "good": GOOD}).fetchone()[0])


def _stretches(db: Db, run: str, first_seq: int, last_seq: int) -> list[Row]:
    return db.execute(
        f"""SELECT {_PLACE}, first_us, ok + defect AS judged, defect FROM stretches
            WHERE run = ?1 AND last_seq BETWEEN ?2 AND ifnull((
                SELECT min(last_seq) FROM stretches WHERE run = ?1 AND last_seq >= ?3), ?3)
            ORDER BY last_seq""",
        (run, first_seq, last_seq),
    ).fetchall()


class _AlarmedFrames:
    def __init__(self, alarms: Sequence[Alarm]) -> None:
        ordered = sorted(alarms, key=lambda each: (each.run, each.first_seq))
        self._starts = [(each.run, each.first_seq) for each in ordered]
        ends = ((a.run, math.inf if a.cleared_us is None else a.last_seq, a.id) for a in ordered)
        self._furthest = list(accumulate(ends, max))

    def within(self, run: str, first_seq: int, last_seq: int) -> str | None:
        begun = bisect_right(self._starts, (run, last_seq))
        if begun and self._furthest[begun - 1][:2] >= (run, first_seq):
            return self._furthest[begun - 1][2]
        return None
