"""Labels: what people and inspections say that frames were. A verdict is never a label."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Literal, NamedTuple, TypeAlias

from meltwatch_models.errors import InputError
from meltwatch_stream.clock import now_us
from meltwatch_stream.store import log
from meltwatch_stream.store.folder import DataFolder, Db
from meltwatch_stream.store.log import Event
from meltwatch_stream.store.rows import column, insert, select, value

GOOD = "ok"
MEANS_GOOD = (
    "ok", "o.k", "okay", "good", "free", "normal", "pass", "passed", "inspected", "none",
    "no defect", "no defects", "no finding", "no findings", "false alarm", "false positive",
)  # fmt: skip
_SAYS_NOTHING = (
    "", "idle", "unknown", "unsure", "n/a", "not inspected", "?", "#n/a", "unlabelled", "unlabeled",
)  # fmt: skip
MAX_LABEL = 64
AT_ONCE = 10_000
"""The labels or frames that one transaction changes, so that a monitor never waits for long."""
PRECEDENCE = f"origin = 'person' OR label != '{GOOD}', labels.id"
"""In SQL, the order in which labels override each other."""

Origin: TypeAlias = Literal["person", "inspection", "reference job"]


class Label(NamedTuple):
    run: str
    first_seq: int
    last_seq: int
    label: str
    somewhere: int = 0
    """Unless 0, the number of a finding: a defect somewhere in the set's ranges of that number."""


def class_name(text: str) -> str:
    """One spelling for each class: lower case, and `ok` for every name of the good one."""
    name = _spelling(text)
    if says_nothing(name) or len(name) > MAX_LABEL or not name.isprintable():
        raise InputError(
            f"{text[:MAX_LABEL]!r} is no label; use ok, or a kind of defect in up to "
            f"{MAX_LABEL} characters"
        )
    return GOOD if means_good(name) else name


def means_good(text: str) -> bool:
    return _words(text) in MEANS_GOOD


def says_nothing(text: str) -> bool:
    """Whether this stands where a label would, but names neither good nor a defect."""
    return _words(text) in _SAYS_NOTHING


def _spelling(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split()).lower().rstrip(". ")


def _words(text: str) -> str:
    return " ".join(_spelling(text).replace("_", " ").replace("-", " ").split())


def add(db: Db, actor: log.Actor, origin: Origin, note: str, labels: Iterable[Label]) -> int:
    """Store labels as one set, and return its number, by which it can be undone.

    Of a set that covers many frames, `settle` has to follow.
    """
    number = _draft(db, actor, origin, note)
    _fill(db, number, labels)
    _enforce(db, actor, number, note)
    return number


def add_many(
    folder: DataFolder,
    actor: log.Actor,
    origin: Origin,
    note: str,
    labels: Sequence[Label],
    with_it: Callable[[Db, int], None] = lambda *_: None,
) -> int:
    """As `add`, in short transactions. The set counts as undone until all of it is stored.

    `with_it` is given the set's number, in the transaction that brings it into force.
    """
    number = 0
    for start in range(0, len(labels), AT_ONCE):
        if start:
            folder.give_way()
        with folder.writing() as db:
            number = number or _draft(db, actor, origin, note)
            _fill(db, number, labels[start : start + AT_ONCE])
            if start + AT_ONCE >= len(labels):
                _enforce(db, actor, number, note)
                with_it(db, number)
    settle(folder)
    return number


def settle(folder: DataFolder, go_on: Callable[[], bool] = lambda: True) -> None:
    """Give their labels to the frames that a large change left for later, or a killed one."""
    while go_on():
        with folder.reading() as db:
            if is_settled(db):
                return
        folder.give_way()
        with folder.writing() as db:
            for row, *span in db.execute("SELECT rowid, * FROM relabelling LIMIT 1").fetchall():
                db.execute("DELETE FROM relabelling WHERE rowid = ?", (row,))
                _refresh_some(db, *span)


def is_settled(db: Db) -> bool:
    return not value(db, "SELECT 1 FROM relabelling")


def _draft(db: Db, actor: log.Actor, origin: Origin, note: str) -> int:
    row = {"t_us": now_us(), "undone_us": now_us(), "origin": origin, "note": note}
    return insert(db, "label_sets", **row, **actor._asdict())


def _fill(db: Db, number: int, labels: Iterable[Label]) -> None:
    name_of = cache(class_name)
    for each in labels:
        insert(db, "labels", label_set=number, **each._asdict() | {"label": name_of(each.label)})


def _enforce(db: Db, actor: log.Actor, number: int, note: str) -> None:
    db.execute("UPDATE label_sets SET undone_us = NULL WHERE id = ?", (number,))
    _refresh_set(db, number)
    log.append(db, actor, Event.LABEL, str(number), f"label set {number}: {note}")


def undo(db: Db, actor: log.Actor, number: int) -> str:
    """Take a set back. Its frames return to the labels that they had; the history stays."""
    row = db.execute("SELECT note, undone_us FROM label_sets WHERE id = ?", (number,)).fetchone()
    if row is None:
        raise InputError(f"there is no label set {number}; `meltwatch label history` lists them")
    if row["undone_us"] is not None:
        return f"label set {number} was already undone"
    db.execute("UPDATE label_sets SET undone_us = ? WHERE id = ?", (now_us(), number))
    _refresh_set(db, number)
    done = f"undid label set {number}: {row['note']}"
    return log.append(db, actor, Event.UNDO_LABEL, str(number), done)


def of_set(db: Db, number: int) -> list[Label]:
    return select(db, Label, "labels WHERE label_set = ?", (number,))


def sets_in_force(db: Db, note: str) -> list[int]:
    return column(db, "SELECT id FROM label_sets WHERE note = ? AND undone_us IS NULL", note)


def count_lit(db: Db, number: int) -> int:
    """How many kept frames with the laser on take their label from a set."""
    query = """SELECT count(*) FROM labels JOIN frames ON label_id = labels.id
               WHERE label_set = ? AND verdict != 'idle' AND NOT cropped"""
    return int(value(db, query, number))


def refresh(db: Db, run: str, first_seq: int, last_seq: int) -> None:
    """Give each kept frame of a range the label in force.

    That is the latest that stands, but for two cases. A reference job or an inspected region
    overrides nothing else, and a defect that lies `somewhere` overrides none that was pinpointed.
    """
    span = {"run": run, "first": first_seq, "last": last_seq, "good": GOOD}
    within = "run = :run AND seq BETWEEN :first AND :last"
    unlabel = "UPDATE frames SET label_id = NULL, surplus = 0"
    db.execute(f"{unlabel} WHERE {within} AND label_id IS NOT NULL", span)
    in_force = db.execute(
        f"""SELECT labels.id, max(first_seq, :first) AS first, min(last_seq, :last) AS last,
                  somewhere, run, :good AS good
           FROM labels JOIN label_sets ON label_sets.id = label_set
           WHERE run = :run AND last_seq >= :first AND first_seq <= :last AND undone_us IS NULL
           ORDER BY {PRECEDENCE}""",
        span,
    ).fetchall()
    db.executemany(
        f"""UPDATE frames SET label_id = :id WHERE {within} AND NOT (:somewhere AND EXISTS (
                SELECT 1 FROM labels WHERE id = label_id AND label != :good AND NOT somewhere))""",
        map(dict, in_force),
    )


def _refresh_set(db: Db, number: int) -> None:
    spans = db.execute(
        "SELECT run, min(first_seq), max(last_seq) FROM labels WHERE label_set = ? GROUP BY run",
        (number,),
    )
    for span in spans.fetchall():
        _refresh_some(db, *span)


def _refresh_some(db: Db, run: str, first_seq: int, last_seq: int) -> None:
    """Refresh the start of a range, and leave the rest to `settle`."""
    nth = "SELECT {0} FROM {1} WHERE run = ? AND {0} >= ? ORDER BY {0} LIMIT 1 OFFSET ?"
    ends = (
        value(db, nth.format(*each), run, first_seq, AT_ONCE)
        for each in (("seq", "frames"), ("last_seq", "labels"))
    )
    end = min([last_seq, *(each for each in ends if each is not None)])
    refresh(db, run, first_seq, end)
    if end < last_seq:
        insert(db, "relabelling", run=run, first_seq=end + 1, last_seq=last_seq)
