"""The append-only log of who changed or acknowledged what, and when."""

import getpass
from typing import Literal, NamedTuple, Self

from meltwatch_stream.clock import now_us
from meltwatch_stream.store.folder import Db


class Actor(NamedTuple):
    who: str
    via: Literal["command line", "console", "mqtt", "opcua", "monitor"]

    @classmethod
    def local(cls, who: str | None = None) -> Self:
        """Someone at this machine's command line: the logged-in user unless named."""
        return cls(who or getpass.getuser(), "command line")


MONITOR = Actor("monitor", "monitor")


class Entry(NamedTuple):
    n: int
    t_us: int
    who: str
    via: str
    action: str
    subject: str | None
    detail: str


def append(db: Db, actor: Actor, action: str, subject: str | None, detail: str) -> str:
    """Add an entry, and return its `detail`, which doubles as the answer to whoever acted."""
    db.execute(
        "INSERT INTO log VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        (now_us(), *actor, action, subject, detail),
    )
    return detail


def last_number(db: Db) -> int:
    return int(db.execute("SELECT coalesce(max(n), 0) FROM log").fetchone()[0])


def after(db: Db, number: int, limit: int = 1000) -> list[Entry]:
    rows = db.execute("SELECT * FROM log WHERE n > ? ORDER BY n LIMIT ?", (number, limit))
    return [Entry(*row) for row in rows]


def between(db: Db, first_us: int, last_us: int) -> list[Entry]:
    rows = db.execute(
        "SELECT * FROM log WHERE t_us BETWEEN ? AND ? ORDER BY n", (first_us, last_us)
    )
    return [Entry(*row) for row in rows]
