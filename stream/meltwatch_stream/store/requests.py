"""Recent requests. Each is stored with its change, and holds the monitor's answer to it."""

from typing import NamedTuple

from msgspec import UNSET, json

from meltwatch_models.errors import InputError
from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import Expect, LabelMessage, Request
from meltwatch_stream.store import alarms, jobs, log, recipes
from meltwatch_stream.store.folder import Db, get_state
from meltwatch_stream.store.recipes import Switch
from meltwatch_stream.store.rows import insert, select

# A PLC's counter starts over; its old ids must not swallow new requests for ever.
REMEMBERED_US = 600 * 10**6


class StoredRequest(NamedTuple):
    n: int
    request: bytes | None
    answer: str
    entry: int
    """The monitor has answered once it has followed the log up to here."""
    switch: str | None
    refusal: str | None


def check(db: Db, expect: Expect, recipe: str | None) -> None:
    """Refuse a request about `recipe`, by default the selected one, if its sender saw otherwise."""
    name, choice = recipes.in_force(db)
    choice = recipes.choice(db, recipe)[1] if recipe else choice
    facts = {
        "job": jobs.open_job(db),
        "recipe": name,
        "model": choice.model,
        "upcoming_model": choice.upcoming,
        "shadow_model": choice.shadow,
        "earlier_model": choice.earlier[-1][0] if choice.earlier else None,
    }
    changes = [
        f"the {field.replace('_', ' ')} is {now or 'none'}, not {seen or 'none'}"
        for field, now in facts.items()
        if (seen := getattr(expect, field)) not in (UNSET, now)
    ]
    # `status` lists only the newest, so older ones may be left out.
    if (ids := expect.alarms) is not UNSET and {*ids} != {*alarms.unacknowledged(db)[-len(ids) :]}:
        changes.append("the unacknowledged alarms have changed")
    if changes:
        raise InputError(f"{' and '.join(changes)}, so nothing was done; look again", "changed")


def id_of(request: Request) -> str | None:
    return request.request if isinstance(request, LabelMessage) else request.id


def add(db: Db, request: Request | None, answer: str, switch: Switch) -> int:
    db.execute("DELETE FROM requests WHERE t_us < ?", (now_us() - REMEMBERED_US,))
    return insert(
        db, "requests", t_us=now_us(), id=request and id_of(request), answer=answer,
        request=request and json.encode(request), entry=log.last_number(db),
        switch=None if switch.before == switch.after else json.encode(switch).decode(),
    )  # fmt: skip


def get(db: Db, number: int) -> StoredRequest:
    return select(db, StoredRequest, "requests WHERE n = ?", (number,))[0]


def earlier(db: Db, request: Request) -> StoredRequest | None:
    """The request that this one repeats."""
    key, source = id_of(request), "requests WHERE id = ? AND abs(t_us - ?) < ?"
    found = next(iter(select(db, StoredRequest, source, (key, now_us(), REMEMBERED_US))), None)
    if found and found.request != json.encode(request):
        raise InputError(f"the id {key!r} was just used for another request; give each its own")
    return found


def unanswered(db: Db) -> tuple[int, Switch] | None:
    """The request that the monitor may yet refuse. None is stored after it, so it is the last."""
    for last in select(db, StoredRequest, "requests ORDER BY n DESC LIMIT 1"):
        if last.switch and not last.refusal and last.entry > get_state(db, "followed", 0):
            return last.n, json.decode(last.switch, type=Switch)
    return None


def refuse(db: Db, number: int, why: str) -> None:
    db.execute("UPDATE requests SET refusal = ? WHERE n = ?", (why, number))
