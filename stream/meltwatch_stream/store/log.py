"""The append-only log of who changed or acknowledged what, and when."""

import getpass
from collections.abc import Iterable
from enum import StrEnum
from typing import Literal, NamedTuple, Self

from meltwatch_stream.clock import now_us
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.rows import Values, insert, select, value


class Event(StrEnum):
    """What an entry records, by the kind of its `subject`. The values are stored."""

    # A job
    START_JOB, END_JOB, ARCHIVE, RESTORE = "start job", "end job", "archive", "restore"
    DESCRIBE_PART, SIGN_OFF = "describe part", "sign off"
    # A recipe
    CONFIGURE, SELECT_RECIPE, ADJUST = "configure", "select recipe", "adjust"
    SET_ASIDE, REFUSE = "set aside", "refuse"
    # A model
    RETRAIN, APPROVE, PROMOTE = "retrain", "approve", "promote"
    WITHDRAW, ROLL_BACK, BASELINE = "withdraw", "roll back", "baseline"
    # An alarm, a label set, and a range of frames
    ACKNOWLEDGE = "acknowledge"
    LABEL, UNDO_LABEL = "label", "undo label"
    KEEP_FRAMES = "keep frames"


class Actor(NamedTuple):
    who: str
    via: Literal["command line", "console", "mqtt", "opcua", "monitor"]

    @classmethod
    def local(cls, who: str | None = None) -> Self:
        """Someone at this machine's command line: the logged-in user unless named."""
        return cls(who or getpass.getuser(), "command line")


MONITOR = Actor("monitor", "monitor")
CELL = Actor("context", "monitor")


class LogEntry(NamedTuple):
    n: int
    t_us: int
    who: str
    via: str
    action: Event
    subject: str | None
    detail: str
    """For people; no code reads it."""
    restored: bool
    """It came from another folder with the job that is its `subject`, and is not acted on."""


def append(db: Db, actor: Actor, action: Event, subject: str | None, detail: str) -> str:
    """Add an entry, and return its `detail`, which doubles as the answer to whoever acted."""
    row = {"t_us": now_us(), "action": action, "subject": subject, "detail": detail}
    insert(db, "log", **row, **actor._asdict())
    return detail


def last_number(db: Db) -> int:
    return int(value(db, "SELECT ifnull(max(n), 0) FROM log"))


def last_of(db: Db, *actions: Event) -> int:
    """The number of the newest entry of these kinds, or 0."""
    among = ", ".join("?" * len(actions))
    return int(
        value(db, f"SELECT n FROM log WHERE action IN ({among}) ORDER BY n DESC", *actions) or 0
    )


def where(db: Db, condition: str, values: Values = ()) -> list[LogEntry]:
    found = select(db, LogEntry, f"log WHERE {condition}", values)
    return [each._replace(action=Event(each.action)) for each in found]


def after(db: Db, number: int, limit: int = 1000) -> list[LogEntry]:
    return where(db, "n > ? ORDER BY n LIMIT ?", (number, limit))


def latest(db: Db, action: Event, subject: str) -> LogEntry | None:
    condition = "subject = ? AND action = ? AND NOT restored ORDER BY n DESC LIMIT 1"
    return next(iter(where(db, condition, (subject, action))), None)


def restore(db: Db, job: str, entries: Iterable[LogEntry]) -> None:
    """Add another folder's entries about `job`, unless they are here already."""
    known = "SELECT 1 FROM log WHERE t_us = ? AND who = ? AND detail = ?"
    missing = [each for each in entries if not value(db, known, each.t_us, each.who, each.detail)]
    for each in missing:
        insert(db, "log", **each._asdict() | {"n": None, "subject": job, "restored": True})
