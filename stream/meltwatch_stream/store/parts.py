"""What a job made, and who signed it off."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from meltwatch_models.errors import InputError
from meltwatch_stream.store import log
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.log import Event
from meltwatch_stream.store.rows import insert, select

MAX_TEXT = 200
Decision: TypeAlias = Literal["accepted", "rejected"]


class PartData(NamedTuple):
    part_number: str | None = None
    serial: str | None = None
    material: str | None = None
    operator: str | None = None


class SignOff(NamedTuple):
    t_us: int
    who: str
    decision: Decision
    note: str
    result: str
    basis: str


def of_job(db: Db, job: str) -> PartData:
    return next(iter(select(db, PartData, "parts WHERE job = ?", (job,))), PartData())


def describe(db: Db, actor: log.Actor, job: str, fields: Mapping[str, str | None]) -> str:
    """Set some fields of a job's `PartData`; an empty text clears one."""
    known, changes = of_job(db, job)._asdict(), {}
    for name, text in fields.items():
        if name not in known:
            raise InputError(f"a part has no {name}, only: {', '.join(known)}")
        if len(text := (text or "").strip()) > MAX_TEXT:
            raise InputError(f"the {name.replace('_', ' ')} may have up to {MAX_TEXT} characters")
        if (text or None) != known[name]:
            changes[name] = text or None
    if not changes:
        return f"job {job} is described so already"
    db.execute("DELETE FROM parts WHERE job = ?", (job,))
    insert(db, "parts", job=job, **known | changes)
    said = (f"{name.replace('_', ' ')} is {text or 'unset'}" for name, text in changes.items())
    return log.append(db, actor, Event.DESCRIBE_PART, job, f"job {job}: {', '.join(said)}")


def sign_off_of(db: Db, job: str) -> SignOff | None:
    source = "sign_offs WHERE job = ? ORDER BY rowid DESC LIMIT 1"
    return next(iter(select(db, SignOff, source, (job,))), None)


def add_sign_off(db: Db, actor: log.Actor, job: str, signed: SignOff) -> str:
    insert(db, "sign_offs", job=job, **signed._asdict())
    done = f"{signed.decision} job {job}, for which the rules gave {signed.result}"
    return log.append(db, actor, Event.SIGN_OFF, job, done + (signed.note and f": {signed.note}"))
