"""Copying all about one job from one database to another. Copying again adds nothing.

Rows are copied by their columns' names, so a new column needs no change here.
"""

from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from msgspec import json

from meltwatch_models.errors import InputError
from meltwatch_stream.store import alarms
from meltwatch_stream.store.folder import DataFolder, Db
from meltwatch_stream.store.job_totals import list_alarms
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.rows import column, insert, value

_TRANSACTION_BYTES = 8 * 2**20
"""A live monitor may share the target, which must never be held for long."""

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
    "stretches": "job = :job",
    "layers": "job = :job",
    "layer_measures": "job = :job",
    "scores": "job = :job",
}


def copy_job(
    source: Db, target: DataFolder, job: str, progress: Callable[[str, int, int], None]
) -> None:
    with target.writing() as db:
        _copy_summaries(source, db, job)
        _copy_labels(source, db, job)
    segments = "SELECT * FROM verdicts WHERE job = ?"
    for rows in _portions(source, "verdicts", segments, job, progress):
        with target.writing() as db:
            for row in rows:
                insert(db, "verdicts", "NOTHING", **row)
    kept = "SELECT * FROM frames WHERE job = ? ORDER BY layer, t_us"
    for rows in _portions(source, "frames", kept, job, progress):
        with target.writing() as db:
            for row in rows:
                if added := insert(db, "frames", "NOTHING", **row | {"id": None, "label_id": None}):
                    insert(db, "pixels", **_by_id(source, "pixels", row["id"]) | {"id": added})
            # In the same transaction, or the quota could take a labelled frame for an unlabelled.
            for run, alike in groupby(rows, itemgetter("run")):
                seqs = [row["seq"] for row in alike]
                labels.refresh(db, run, min(seqs), max(seqs))


def _by_id(db: Db, table: str, number: int) -> dict[str, Any]:
    return dict(db.execute(f"SELECT * FROM {table} WHERE id = ?", (number,)).fetchone())


def _copy_summaries(source: Db, db: Db, job: str) -> None:
    started = "SELECT started_us FROM jobs WHERE name = ?"
    here, there = (set(column(each, started, job)) for each in (db, source))
    if not here:
        for table, where in _SUMMARIES.items():
            for row in source.execute(f"SELECT * FROM {table} WHERE {where}", {"job": job}):
                insert(db, table, "NOTHING", **row)
        # Who acknowledged an alarm while no monitor ran stands only in the source's log.
        db.executemany(
            "UPDATE alarms SET message = ? WHERE id = ?",
            ((json.encode(each).decode(), each.id) for each in list_alarms(source, -1, job)),
        )
    elif not there <= here:
        raise InputError(
            f"the data folder has another job named {job!r}; restore into a new --data-dir"
        )


def _copy_labels(source: Db, db: Db, job: str) -> None:
    """A set that the target already has stays as it is there, undone or not."""
    touching = source.execute(
        """SELECT DISTINCT labels.* FROM labels JOIN (
               SELECT run, min(first_seq) AS first, max(last_seq) AS last
               FROM stretches WHERE job = ? GROUP BY run
           ) USING (run) WHERE last_seq >= first AND first_seq <= last ORDER BY labels.id""",
        (job,),
    )
    for theirs, rows in groupby(touching, itemgetter("label_set")):
        act = _by_id(source, "label_sets", theirs) | {"id": None}
        same = "SELECT id FROM label_sets WHERE t_us = ? AND note = ?"
        number = value(db, same, act["t_us"], act["note"]) or insert(db, "label_sets", **act)
        present = set(labels.of_set(db, number))
        for row in rows:
            if itemgetter(*labels.Label._fields)(row) not in present:
                insert(db, "labels", **dict(row) | {"id": None, "label_set": number})


def _portions(
    source: Db, table: str, query: str, job: str, progress: Callable[[str, int, int], None]
) -> Iterator[list[dict[str, Any]]]:
    total = value(source, f"SELECT count(*) FROM {table} WHERE job = ?", job)
    portion, size = [], 0
    for done, row in enumerate(source.execute(query, (job,)), 1):
        portion.append(dict(row))
        size += row["bytes"] if table == "frames" else len(row["lines"])
        if size > _TRANSACTION_BYTES or done == total:
            yield portion
            progress(f"Copying {table}", done, total)
            portion, size = [], 0
