"""Jobs: which one is open, and when each ran."""

from collections.abc import Iterable
from typing import NamedTuple

from meltwatch_models.errors import InputError
from meltwatch_stream.clock import now_us
from meltwatch_stream.store import log, recipes
from meltwatch_stream.store.folder import Db, get_state, set_state
from meltwatch_stream.store.log import Event
from meltwatch_stream.store.rows import insert, select, value

MAX_NAME = 200
_LONGEST_LEFT_US = 150 * 10**6
"""A note that holds for longer than this dates from before the clock was set back."""
_ONLY_REPLAYED = """
    DELETE FROM jobs WHERE ended_us IS NULL AND name IN (SELECT name FROM jobs WHERE recorded)
    AND NOT EXISTS (SELECT 1 FROM layers WHERE job = name AND last_us >= started_us)"""
"""A job that was opened only to play recordings into ran in their time, not in this one."""


class OpenPeriod(NamedTuple):
    name: str
    started_us: int
    ended_us: int | None
    recorded: bool
    """It lies in a recording's own time."""


def open_job(db: Db) -> str | None:
    name: str | None = value(db, "SELECT name FROM jobs WHERE ended_us IS NULL")
    return name


def open_periods(db: Db, job: str | None = None) -> list[OpenPeriod]:
    """When a job, or every job, was open; a job's own in the order in which they began."""
    if job is None:
        return select(db, OpenPeriod, "jobs ORDER BY started_us")
    return select(db, OpenPeriod, "jobs WHERE name = ? ORDER BY rowid", (job,))


def add_recorded(
    db: Db, job: str, span_us: tuple[int, int], pauses_us: Iterable[tuple[int, int]]
) -> None:
    """Give a job the time of a recording. Doing so again adds nothing."""
    same = "DELETE FROM jobs WHERE name = ? AND started_us = ? AND recorded"
    db.execute(same, (job, span_us[0]))
    insert(db, "jobs", name=job, started_us=span_us[0], ended_us=span_us[1], recorded=True)
    for first_us, last_us in pauses_us:
        insert(db, "pauses", "NOTHING", job=job, first_us=first_us, last_us=last_us)


def pauses(db: Db, job: str) -> list[tuple[int, int]]:
    rows = db.execute("SELECT first_us, last_us FROM pauses WHERE job = ?", (job,))
    return [(first_us, last_us) for first_us, last_us in rows]


def is_used(db: Db, job: str) -> bool:
    """Whether starting `job` would add to one that has ended."""
    return job != open_job(db) and bool(open_periods(db, job))


def leave_to_cell(db: Db, until_us: int) -> None:
    """Note that the cell repeats its job's name, and so would undo a change by hand."""
    set_state(db, "cell names jobs", until_us)


def is_left_to_cell(db: Db) -> bool:
    return bool(0 < get_state(db, "cell names jobs", 0) - now_us() < _LONGEST_LEFT_US)


def switch(db: Db, actor: log.Actor, job: str | None, t_us: int | None = None) -> str:
    """End the open job, if there is one, and start `job`, if that is not None."""
    if job is not None and not (job.strip() and len(job) <= MAX_NAME):
        raise InputError(f"a job's name needs 1 to {MAX_NAME} characters")
    current, t_us, done = open_job(db), t_us or now_us(), []
    if job == current:
        return "no job is open" if job is None else f"job {job} is already open"
    if current is not None:
        db.execute(_ONLY_REPLAYED)
        db.execute("UPDATE jobs SET ended_us = max(?, started_us) WHERE ended_us IS NULL", (t_us,))
        done.append(log.append(db, actor, Event.END_JOB, current, f"ended job {current}"))
        recipes.promote_upcoming(db)
    if job is not None:
        insert(db, "jobs", name=job, started_us=t_us)
        done.append(log.append(db, actor, Event.START_JOB, job, f"started job {job}"))
    return "; ".join(done)
