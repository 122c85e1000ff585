"""Who labelled what, and where the labels disagree with the logged verdicts."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from meltwatch_stream.store import verdicts
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.labelling.labels import GOOD, PRECEDENCE, Label, Origin
from meltwatch_stream.store.rows import select

_VERDICTS = ("ok", "defect", "idle", "unknown")
_LABELS = "SELECT labels.* FROM labels JOIN label_sets ON label_sets.id = label_set"


class LabelSet(Struct, frozen=True):
    number: int
    t_us: int
    who: str
    via: str
    origin: Origin
    note: str
    undone_us: int | None


class Misclassification(Struct, frozen=True):
    """A labelled range, `frames` of which the monitor judged otherwise."""

    label_set: int
    run: str
    first_seq: int
    last_seq: int
    label: str
    frames: int

    @property
    def kind(self) -> str:
        return "false alarm" if self.label == GOOD else "missed"


def history(db: Db, limit: int = 50, frame: tuple[str, int] | None = None) -> list[LabelSet]:
    """The newest label sets, undone ones too; with `frame`, those that cover that run and seq."""
    covering = "SELECT label_set FROM labels WHERE run = ? AND ? BETWEEN first_seq AND last_seq"
    where = f"WHERE id IN ({covering})" if frame else ""
    source = f"(SELECT id AS number, * FROM label_sets) {where} ORDER BY id DESC LIMIT ?"
    return select(db, LabelSet, source, (*(frame or ()), limit))


def search(db: Db, text: str, before: int | None, limit: int) -> list[LabelSet]:
    """The newest label sets with a number below `before`, whose note or author holds `text`."""
    source = """(SELECT id AS number, * FROM label_sets) WHERE (?2 IS NULL OR id < ?2)
                AND instr(lower(note || ' ' || who), lower(?1)) ORDER BY id DESC LIMIT ?3"""
    return select(db, LabelSet, source, (text, before, limit))


def class_counts(db: Db) -> dict[str, int]:
    """How many kept frames each label in force has."""
    rows = db.execute(
        """SELECT label, sum(kept) FROM labels JOIN (
               SELECT label_id, count(*) AS kept FROM frames WHERE label_id IS NOT NULL GROUP BY 1
           ) ON label_id = id GROUP BY label ORDER BY label"""
    )
    return dict(rows.fetchall())


def verdict_counts(db: Db, run: str, first_seq: int, last_seq: int) -> Counter[str]:
    """The logged verdicts of a range. Only its two ends are decoded.

    Where those went to an archive, the frames that stayed still know their own.
    """
    start, end, *totals = db.execute(
        f"""SELECT min(first_seq), max(last_seq), {", ".join(f"sum({v})" for v in _VERDICTS)}
            FROM stretches WHERE run = ?1 AND last_seq BETWEEN ?2 AND ?3 AND first_seq >= ?2""",
        (run, first_seq, last_seq),
    ).fetchone()
    counts: Counter[str] = Counter()
    ends = [(first_seq, last_seq)]
    if start is not None:
        counts.update(dict(zip(_VERDICTS, totals, strict=True)))
        ends = [(first_seq, start - 1), (end + 1, last_seq)]
    for first, last in ends:
        if first <= last:
            logged = [each.verdict for each in verdicts.read(db, run, first, last)]
            kept = "SELECT verdict FROM frames WHERE run = ? AND seq BETWEEN ? AND ?"
            counts.update(logged or (row[0] for row in db.execute(kept, (run, first, last))))
    return counts


def disagreeing(label: Label, counts: Counter[str]) -> int:
    """How many of these verdicts the label contradicts. One flag is enough to catch a finding."""
    if label.label == GOOD:
        return counts["defect"]
    return int(counts["ok"] > 0 and not counts["defect"]) if label.somewhere else counts["ok"]


def misclassifications(db: Db, limit: int = 50) -> list[Misclassification]:
    """The newest labels that contradict a verdict, unless they were undone or labelled anew."""
    return list(islice(_misclassified(db), limit))


def _misclassified(db: Db) -> Iterator[Misclassification]:
    # The totals of the stretches that a label touches rule most labels out without any decoding.
    suspects = db.execute(
        f"""{_LABELS} WHERE undone_us IS NULL AND EXISTS (
                SELECT 1 FROM stretches s
                WHERE s.run = labels.run AND iif(label = :good, defect, ok)
                AND s.last_seq BETWEEN labels.first_seq AND ifnull((
                    SELECT min(last_seq) FROM stretches
                    WHERE run = labels.run AND last_seq >= labels.last_seq), labels.last_seq))
            ORDER BY labels.id DESC""",
        {"good": GOOD},
    )
    findings: set[tuple[int, int]] = set()
    for row in suspects:
        label, number = Label(*(row[name] for name in Label._fields)), row["label_set"]
        if not label.somewhere:
            parts = _parts_in_force(db, row["id"], label)
        elif (number, label.somewhere) in findings:
            continue
        else:
            findings.add((number, label.somewhere))
            query = "SELECT run, first_seq, last_seq FROM labels WHERE label_set=? AND somewhere=?"
            parts = db.execute(query, (number, label.somewhere)).fetchall()
        counts = sum((verdict_counts(db, *part) for part in parts), Counter[str]())
        if frames := disagreeing(label, counts):
            yield Misclassification(number, *label[:4], frames)


def _parts_in_force(db: Db, label_id: int, label: Label) -> list[tuple[str, int, int]]:
    """What is left of a label's range beside the labels that override it."""
    overriding = db.execute(
        f"""{_LABELS} WHERE undone_us IS NULL AND run = :run
            AND last_seq >= :first_seq AND first_seq <= :last_seq
            AND (:label = :good OR NOT somewhere)
            AND ({PRECEDENCE}) > (
                SELECT {PRECEDENCE}
                FROM labels JOIN label_sets ON label_sets.id = label_set WHERE labels.id = :id)
            ORDER BY first_seq""",
        label._asdict() | {"id": label_id, "good": GOOD},
    )
    parts, start = [], label.first_seq
    for other in overriding:
        parts.append((label.run, start, other["first_seq"] - 1))
        start = max(start, other["last_seq"] + 1)
    return [part for part in (*parts, (label.run, start, label.last_seq)) if part[1] <= part[2]]
