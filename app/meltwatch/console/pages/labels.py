"""Labels: giving one, taking one back, and which are in force."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Body
from fastapi.responses import HTMLResponse
from pydantic import TypeAdapter, ValidationError

from meltwatch.console.visit import Done, Name, Seq, Visit, done
from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_stream.store import alarms, kinds, label_history, log
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.labelling.labels import class_name
from meltwatch_stream.store.queries import history

router = APIRouter()
_LATEST, _PAGE, _MOST_KINDS = 8, 50, 30
_SUBJECTS = TypeAdapter(list[Name | tuple[Name, Seq, Seq]])


@router.get("/review/labels")
def latest(visit: Visit) -> HTMLResponse:
    with visit.folder.reading() as db:
        labels, entries = label_history.history(db, _LATEST), log.last_number(db)
    return visit.page("labels.html", labels=labels, entries=entries)


@router.get("/review/history")
def all_labels(visit: Visit, find: str = "", before: Seq | None = None) -> HTMLResponse:
    with visit.folder.reading() as db:
        found = label_history.search(db, find.strip(), before, _PAGE + 1)
    return visit.page("history.html", labels=found[:_PAGE], more=len(found) > _PAGE, find=find)


@router.get("/api/labels-in-force")
def in_force(visit: Visit, of: str) -> list[str | None]:
    """`of` lists, in JSON, alarms' ids and runs with a first and last `seq`."""
    try:
        subjects = _SUBJECTS.validate_json(of)
    except ValidationError as error:
        raise InputError(f"of: {error.errors()[0]['msg']}") from error
    with visit.folder.reading() as db:
        return [history.label_within(db, *_span(db, each)) for each in subjects]


@router.get("/api/kinds")
def kind_list(visit: Visit) -> list[dict[str, Any]]:
    """What can be labelled with a button, and the key of each that has one."""
    with visit.folder.reading() as db:
        known, keys = kinds.known(db), kinds.keys(db)
    if not set(known) <= set(keys):
        with suppress(MeltwatchError), visit.folder.writing() as db:  # an archive takes no label
            keys = kinds.give_keys(db, known)
    numbers = {name: key for key, name in enumerate(keys)}
    listed = sorted(known, key=lambda name: numbers.get(name, len(keys)))
    return [{"name": name, "key": numbers.get(name)} for name in listed[:_MOST_KINDS]]


@router.get("/api/kind")
def kind(visit: Visit, typed: Name) -> dict[str, str | None]:
    """A typed kind as it would be stored, and the known one that it may be a mistake for."""
    with visit.folder.reading() as db:
        return {"name": class_name(typed), "meant": kinds.likely_meant(typed, kinds.known(db))}


@router.post("/api/label")
def label(
    visit: Visit,
    run: Annotated[Name, Body()],
    first_seq: Annotated[Seq, Body()],
    last_seq: Annotated[Seq, Body()],
    label: Annotated[Name, Body()],
) -> Done:
    labelled = visit.control.label(run, first_seq, last_seq, label)
    # The page has already asked whether a known kind was meant.
    return done(replace(labelled, resembles=None), number=labelled.number)


@router.post("/api/undo-label")
def undo_label(visit: Visit, number: Annotated[Seq, Body(embed=True)]) -> Done:
    return done(visit.control.undo_label(number))


def _span(db: Db, named: str | tuple[str, int, int]) -> tuple[str, int, int]:
    if not isinstance(named, str):
        return named
    alarm = alarms.get(db, named)
    return alarm.run, alarm.first_seq, history.last_seq_so_far(db, alarm)
