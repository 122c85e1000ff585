"""Requests that were carried out, so that a repeat has no effect."""

import msgspec

from meltwatch_models.errors import InputError
from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import Request
from meltwatch_stream.store.folder import Db

# A PLC's counter starts over; its old ids must not swallow new requests for ever.
REMEMBERED_US = 600 * 10**6


def earlier_answer(db: Db, key: str | None, request: Request) -> str | None:
    row = db.execute(
        "SELECT request, answer FROM requests WHERE id = ? AND abs(t_us - ?) < ?",
        (key, now_us(), REMEMBERED_US),
    ).fetchone()
    if row is not None and row["request"] != msgspec.json.encode(request):
        raise InputError(f"the id {key!r} was just used for another request; give each its own")
    return None if row is None else str(row["answer"])


def remember(db: Db, key: str, request: Request, answer: str) -> None:
    db.execute("DELETE FROM requests WHERE t_us < ?", (now_us() - REMEMBERED_US,))
    row = key, now_us(), msgspec.json.encode(request), answer
    db.execute("INSERT INTO requests (id, t_us, request, answer) VALUES (?, ?, ?, ?)", row)
