"""The append-only log of who changed or acknowledged what, and when."""

import getpass
from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

from meltwatch_stream.clock import now_us
from meltwatch_stream.store.folder import Db

_APPEND = "INSERT INTO log VALUES (NULL, ?, ?, ?, ?, ?, ?)"


class Actor(NamedTuple):
    who: str
    via: Literal["command line", "console", "mqtt", "opcua", "monitor"]

    @classmethod
    def local(cls, who: str | None = None) -> Self:
        """Someone at this machine's command line: the logged-in user unless named."""
        return cls(who or getpass.getuser(), "command line")


MONITOR = Actor("monitor", "monitor")
RESTORED = " (restored)"
"""Ends the action of an entry from another folder, which is on record and is not acted on."""


class LogEntry(NamedTuple):
    n: int
    t_us: int
    who: str
    via: str
    action: str
    subject: str | None
    detail: str

    @property
    def is_restored(self) -> bool:
        return self.action.endswith(RESTORED)


def append(db: Db, actor: Actor, action: str, subject: str | None, detail: str) -> str:
    """Add an entry, and return its `detail`, which doubles as the answer to whoever acted."""
    db.execute(_APPEND, (now_us(), *actor, action, subject, detail))
    return detail


def last_number(db: Db) -> int:
    return int(db.execute("SELECT coalesce(max(n), 0) FROM log").fetchone()[0])


def after(db: Db, number: int, limit: int = 1000) -> list[LogEntry]:
    rows = db.execute("SELECT * FROM log WHERE n > ? ORDER BY n LIMIT ?", (number, limit))
    return [LogEntry(*row) for row in rows]


def restore(db: Db, job: str, entries: Iterable[LogEntry]) -> None:
    """Add another folder's entries about `job`, unless they are here already."""
    known = "SELECT 1 FROM log WHERE t_us = ? AND who = ? AND detail = ?"
    missing = [
        (each.t_us, each.who, each.via, each.action.removesuffix(RESTORED) + RESTORED, job,
         each.detail)
        for each in entries
        if not db.execute(known, (each.t_us, each.who, each.detail)).fetchone()
    ]  # fmt: skip
    db.executemany(_APPEND, missing)
