"""The recordings that `meltwatch analyze` has taken into a data folder."""

from typing import NamedTuple

from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.rows import column, insert, select, value


class KnownRecording(NamedTuple):
    run: str
    job: str
    digest: str
    basis: str | None
    """A digest of all else that bears on its verdicts; None until they are all stored."""
    source: str


_JOINED = "recordings JOIN runs ON id = run"


def by_digest(db: Db, digest: str) -> KnownRecording | None:
    return next(iter(select(db, KnownRecording, f"{_JOINED} WHERE digest = ?", (digest,))), None)


def by_run(db: Db, run: str) -> KnownRecording | None:
    return next(iter(select(db, KnownRecording, f"{_JOINED} WHERE run = ?", (run,))), None)


def are_all_runs(db: Db) -> bool:
    """Whether the folder holds recordings, and no run of a monitor."""
    query = "SELECT min(run IS NOT NULL) FROM runs LEFT JOIN recordings ON run = id"
    return bool(value(db, query))


def job_names(db: Db) -> set[str]:
    return set(column(db, "SELECT name FROM jobs"))


def is_archived(db: Db, job: str) -> bool:
    return value(db, "SELECT 1 FROM archived WHERE job = ?", job) is not None


def begin(db: Db, known: KnownRecording, span_us: tuple[int, int]) -> None:
    """Make room for a recording's verdicts. Of earlier ones, labels and their pixels stay."""
    for table in ("verdicts", "stretches", "spans", "run_settings", "recordings"):
        db.execute(f"DELETE FROM {table} WHERE run = ?", (known.run,))
    for table in ("alarms", "layers", "layer_measures", "scores", "pauses"):
        db.execute(f"DELETE FROM {table} WHERE job = ?", (known.job,))
    db.execute("DELETE FROM jobs WHERE name = ? AND recorded", (known.job,))
    db.execute("DELETE FROM frames WHERE run = ? AND label_id IS NULL", (known.run,))
    db.execute("DELETE FROM runs WHERE id = ?", (known.run,))
    insert(
        db, "runs", id=known.run, source=known.source, started_us=span_us[0], alive_us=span_us[1]
    )
    insert(db, "recordings", run=known.run, job=known.job, digest=known.digest)


def finish(db: Db, run: str, basis: str, result: bytes) -> None:
    update = "UPDATE recordings SET basis = ?, result = ? WHERE run = ?"
    db.execute(update, (basis, result.decode(), run))


def note_source(db: Db, run: str, source: str) -> None:
    db.execute("UPDATE runs SET source = ? WHERE id = ?", (source, run))


def results(db: Db) -> list[str]:
    return column(db, "SELECT result FROM recordings WHERE basis IS NOT NULL")
