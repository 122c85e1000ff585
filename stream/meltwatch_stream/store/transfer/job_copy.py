"""Copying all about one job from one database to another. Copying again adds nothing.

Rows are copied by their columns' names, so a new column needs no change here.
"""

from array import array
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeAlias

from msgspec import json

from meltwatch_models.errors import InputError
from meltwatch_stream.store import alarms
from meltwatch_stream.store.compression import DamagedError, decompress
from meltwatch_stream.store.folder import DataFolder, Db
from meltwatch_stream.store.frames import Packed
from meltwatch_stream.store.job_totals import list_alarms
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.rows import column, insert, value

_TRANSACTION_BYTES = 8 * 2**20
"""A live monitor may share the target, which must never be held for long."""
_ROW_BYTES = 1000
_Row: TypeAlias = dict[str, Any]

_RUNS = "SELECT run FROM stretches WHERE job = :job"
_SUMMARIES = {
    "runs": f"id IN ({_RUNS})",
    "run_settings": f"run IN ({_RUNS})",
    "jobs": "name = :job",
    "pauses": "job = :job",
    "alarms": alarms.OF_JOB,
    "laser_off": "job = :job",
    "parts": "job = :job",
    "sign_offs": "job = :job",
    "unseen_findings": "job = :job",
    "spans": "job = :job",
    "layers": "job = :job",
    "layer_measures": "job = :job",
    "scores": "job = :job",
}


def copy_job(
    source: DataFolder, target: DataFolder, job: str, progress: Callable[[str, int, int], None]
) -> int:
    """Return how many frames and segments of verdicts were left out as damaged.

    No reading of the source lasts while the target is written. A target that stalls would keep
    the source's journal growing.
    """
    with source.reading() as theirs, target.reading() as db:
        is_new = _is_new(theirs, db, job)
    for rows in _portions(source, target, "stretches", job, progress) if is_new else ():
        with target.writing() as db:
            known = "SELECT 1 FROM stretches WHERE run = ? AND last_seq = ?"
            for row in rows:
                if not value(db, known, row["run"], row["last_seq"]):
                    insert(db, "stretches", **row)
    if is_new:
        _copy_summaries(source, target, job)
    _copy_labels(source, target, job)
    damaged = 0
    for table in ("verdicts", "frames"):
        for rows in _portions(source, target, table, job, progress):
            whole = list(filter(_is_whole, rows))
            damaged += len(rows) - len(whole)
            with target.writing() as db:
                (_add_frames if table == "frames" else _add_verdicts)(db, whole)
    return damaged


def _is_whole(row: _Row) -> bool:
    try:
        if "lines" in row:
            decompress(row["lines"], "verdicts")
        else:
            Packed(*itemgetter(*Packed._fields)(row["pixels"])).unpack()
    except (DamagedError, KeyError):
        return False
    return True


def _add_verdicts(db: Db, rows: list[_Row]) -> None:
    for row in rows:
        insert(db, "verdicts", "NOTHING", **row)


def _add_frames(db: Db, rows: list[_Row]) -> None:
    for row in rows:
        pixels, anew = row.pop("pixels"), {"id": None, "label_id": None, "surplus": 0}
        if added := insert(db, "frames", "NOTHING", **row | anew):
            insert(db, "pixels", **pixels | {"id": added})
    # In the same transaction, or the quota could take a labelled frame for an unlabelled.
    for run, alike in groupby(rows, itemgetter("run")):
        seqs = [row["seq"] for row in alike]
        labels.refresh(db, run, min(seqs), max(seqs))


def _by_id(db: Db, table: str, number: int) -> _Row:
    return dict(db.execute(f"SELECT * FROM {table} WHERE rowid = ?", (number,)).fetchone() or {})


def _is_new(source: Db, db: Db, job: str) -> bool:
    started = "SELECT started_us FROM jobs WHERE name = ?"
    here, there = (set(column(each, started, job)) for each in (db, source))
    if here and not there <= here:
        raise InputError(
            f"the data folder has another job named {job!r}; restore into a new --data-dir"
        )
    return not here


def _copy_summaries(source: DataFolder, target: DataFolder, job: str) -> None:
    with source.reading() as db:
        tables = {
            table: db.execute(f"SELECT * FROM {table} WHERE {where}", {"job": job}).fetchall()
            for table, where in _SUMMARIES.items()
        }
        # Who acknowledged an alarm while no monitor ran stands only in the source's log.
        alarms = [(json.encode(each).decode(), each.id) for each in list_alarms(db, -1, job)]
    with target.writing() as db:
        for table, rows in tables.items():
            for row in rows:
                insert(db, table, "NOTHING", **row)
        db.executemany("UPDATE alarms SET message = ? WHERE id = ?", alarms)


def _copy_labels(source: DataFolder, target: DataFolder, job: str) -> None:
    """A set that the target already has stays as it is there, undone or not."""
    query = """SELECT DISTINCT labels.* FROM labels JOIN (
                   SELECT run, min(first_seq) AS first, max(last_seq) AS last
                   FROM stretches WHERE job = ? GROUP BY run
               ) USING (run) WHERE last_seq >= first AND first_seq <= last ORDER BY labels.id"""
    with source.reading() as db:
        sets = [
            (_by_id(db, "label_sets", theirs) | {"id": None}, list(rows))
            for theirs, rows in groupby(db.execute(query, (job,)), itemgetter("label_set"))
        ]
    for act, rows in sets:
        with target.reading() as db:
            same = "SELECT id FROM label_sets WHERE t_us = ? AND note = ?"
            number = value(db, same, act["t_us"], act["note"])
            present = set(labels.of_set(db, number))
        rows = [row for row in rows if itemgetter(*labels.Label._fields)(row) not in present]
        for start in range(0, len(rows), labels.AT_ONCE):
            with target.writing() as db:
                number = number or insert(db, "label_sets", **act)
                for row in rows[start : start + labels.AT_ONCE]:
                    insert(db, "labels", **dict(row) | {"id": None, "label_set": number})
            target.give_way()


def _portions(
    source: DataFolder,
    target: DataFolder,
    table: str,
    job: str,
    progress: Callable[[str, int, int], None],
) -> Iterator[list[_Row]]:
    """A job's rows, each frame's with its `pixels`. One evicted meanwhile is passed over."""
    order = "layer, t_us" if table == "frames" else "rowid"
    with source.reading() as db:
        found = db.execute(f"SELECT rowid FROM {table} WHERE job = ? ORDER BY {order}", (job,))
        numbers, done = array("q", map(itemgetter(0), found)), 0
    while done < len(numbers):
        portion, size = [], 0
        with source.reading() as db:
            while size < _TRANSACTION_BYTES and done < len(numbers):
                if (row := _by_id(db, table, numbers[done])).get("job") == job:
                    if table == "frames":
                        row["pixels"] = _by_id(db, "pixels", row["id"])
                    portion.append(row)
                    size += _ROW_BYTES + row.get("bytes", 0) + len(row.get("lines", b""))
                done += 1
        yield portion
        progress(f"Copying {table}", done, len(numbers))
        target.give_way()
