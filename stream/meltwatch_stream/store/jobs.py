"""Jobs: which one is open, and when each ran."""

from typing import NamedTuple

from meltwatch_models.errors import InputError
from meltwatch_stream.clock import now_us
from meltwatch_stream.store import log, recipes
from meltwatch_stream.store.folder import Db

MAX_NAME = 200


class Spell(NamedTuple):
    job: str
    started_us: int
    ended_us: int | None


def open_job(db: Db) -> str | None:
    row = db.execute("SELECT name FROM jobs WHERE ended_us IS NULL").fetchone()
    return None if row is None else str(row[0])


def spells(db: Db, job: str | None = None) -> list[Spell]:
    """When a job, or every job, was open; the oldest first."""
    rows = db.execute(
        "SELECT * FROM jobs WHERE :job IS NULL OR name = :job ORDER BY started_us", {"job": job}
    )
    return [Spell(*row) for row in rows]


def switch(db: Db, actor: log.Actor, job: str | None, t_us: int | None = None) -> str:
    """End the open job, if there is one, and start `job`, if that is not None."""
    if job is not None and not (job.strip() and len(job) <= MAX_NAME):
        raise InputError(f"a job's name needs 1 to {MAX_NAME} characters")
    current, t_us, done = open_job(db), t_us or now_us(), []
    if job == current:
        return "no job is open" if job is None else f"job {job} is already open"
    if current is not None:
        db.execute("UPDATE jobs SET ended_us = max(?, started_us) WHERE ended_us IS NULL", (t_us,))
        done.append(log.append(db, actor, "end job", current, f"ended job {current}"))
        recipes.promote_upcoming(db)
    if job is not None:
        db.execute("INSERT INTO jobs VALUES (?, ?, NULL)", (job, t_us))
        done.append(log.append(db, actor, "start job", job, f"started job {job}"))
    return "; ".join(done)
