"""Copying all about one job from one database to another. Copying again adds nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from sqlite3 import Row

from msgspec import json

from meltwatch_models.errors import InputError
from meltwatch_stream.store.folder import DataFolder, Db
from meltwatch_stream.store.job_totals import list_alarms
from meltwatch_stream.store.labelling import labels

_TRANSACTION_BYTES = 8 * 2**20
"""A live monitor may share the target, which must never be held for long."""

_RUNS = "SELECT run FROM stretches WHERE job = :job"
_SUMMARIES = {
    "runs": f"id IN ({_RUNS})",
    "run_settings": f"run IN ({_RUNS})",
    "jobs": "name = :job",
    "alarms": "job = :job",
    "stretches": "job = :job",
    "layers": "job = :job",
    "scores": "job = :job",
}


def copy_job(
    source: Db, target: DataFolder, job: str, progress: Callable[[str, int, int], None]
) -> None:
    with target.writing() as db:
        _copy_summaries(source, db, job)
        _copy_labels(source, db, job)
    segments = "SELECT *, length(lines) AS bytes FROM verdicts WHERE job = ?"
    for rows in _portions(source, "verdicts", segments, job, progress):
        with target.writing() as db:
            insert(db, "verdicts", (row[:-1] for row in rows))
    kept = "SELECT * FROM frames JOIN pixels USING (id) WHERE job = ? ORDER BY layer, t_us"
    for rows in _portions(source, "frames", kept, job, progress):
        with target.writing() as db:
            for row in rows:
                if insert(db, "frames", [(None, *row[1:-5], None)]):
                    insert(db, "pixels", [(_last_id(db), *row[-4:])])
            # In the same transaction, or the quota could take a labelled frame for an unlabelled.
            for run, alike in groupby(rows, itemgetter("run")):
                seqs = [row["seq"] for row in alike]
                labels.refresh(db, run, min(seqs), max(seqs))


def insert(db: Db, table: str, rows: Iterable[Sequence[object]]) -> int:
    """Add the rows that `table` lacks, and return how many that were."""
    added = 0
    for row in rows:
        query = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})"
        added += db.execute(query, tuple(row)).rowcount
    return added


def _last_id(db: Db) -> int:
    return int(db.execute("SELECT last_insert_rowid()").fetchone()[0])


def _copy_summaries(source: Db, db: Db, job: str) -> None:
    started = "SELECT started_us FROM jobs WHERE name = ?"
    here, there = ({t_us for (t_us,) in each.execute(started, (job,))} for each in (db, source))
    if not here:
        for table, where in _SUMMARIES.items():
            insert(db, table, source.execute(f"SELECT * FROM {table} WHERE {where}", {"job": job}))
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
    for number, rows in groupby(touching, itemgetter("label_set")):
        act = source.execute("SELECT * FROM label_sets WHERE id = ?", (number,)).fetchone()
        same = "SELECT id FROM label_sets WHERE t_us = :t_us AND note = :note"
        if known := db.execute(same, dict(act)).fetchone():
            number = known[0]
        else:
            insert(db, "label_sets", [(None, *act[1:])])
            number = _last_id(db)
        present = set(labels.of_set(db, number))
        insert(db, "labels", ((None, number, *row[2:]) for row in rows if row[2:] not in present))


def _portions(
    source: Db, table: str, query: str, job: str, progress: Callable[[str, int, int], None]
) -> Iterator[list[Row]]:
    total = source.execute(f"SELECT count(*) FROM {table} WHERE job = ?", (job,)).fetchone()[0]
    portion, size = [], 0
    for done, row in enumerate(source.execute(query, (job,)), 1):
        portion.append(row)
        size += row["bytes"]
        if size > _TRANSACTION_BYTES or done == total:
            yield portion
            progress(f"Copying {table}", done, total)
            portion, size = [], 0
