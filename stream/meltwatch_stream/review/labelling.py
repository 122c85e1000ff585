"""Labelling a frame, a range or an alarm, and telling what that achieved."""

from dataclasses import dataclass

from meltwatch_models.errors import InputError
from meltwatch_stream.store import alarms, frames, kinds, log, runs
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.label_history import disagreeing, verdict_counts
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.labelling.labels import Label

MAX_RANGE = 1_000_000


@dataclass(frozen=True, slots=True)
class Labelled:
    number: int
    """The label set, for undoing it."""
    label: str
    frames: int
    with_pixels: int
    misclassified: int
    """The frames whose logged verdict disagrees with the label."""
    idle: int = 0
    """Further frames, taken with the laser off. Those never train."""
    new_kind: bool = False
    resembles: str | None = None
    """The known kind that a new one may be a mistake for."""

    def __str__(self) -> str:
        if not self.new_kind:
            return self._effect()
        text = f"{self._effect()}. Note that {self.label} is a new kind of defect."
        if self.resembles:
            undo = f"`meltwatch label undo {self.number}`"
            text += f" If you meant {self.resembles}, {undo} and label them again."
        return text

    def _effect(self) -> str:
        text = (
            f"label set {self.number}: {self.frames} frame{'' if self.frames == 1 else 's'} "
            f"labelled {self.label}, {self.misclassified} of them misclassified"
        )
        if self.idle and not self.frames:
            return f"label set {self.number}: the laser was off, so this label cannot train"
        if self.with_pixels == 0:
            return f"{text}; their pixels are gone, so the label is on record but cannot train"
        if self.with_pixels < self.frames:
            return (
                f"{text}; the pixels of {self.with_pixels} are kept for training, the rest are gone"
            )
        return f"{text}; the pixels are kept for training"


def of_alarm(db: Db, alarm_id: str, label: str) -> Label:
    """A label for an alarm's frames; of an active alarm, for those that raised it."""
    alarm = alarms.get(db, alarm_id)
    if alarm.kind in ("camera", "blind", "loss", "input", "storage"):
        raise InputError(f"{alarm_id} is a {alarm.kind} alarm, which has no frames to label")
    return Label(alarm.run, alarm.first_seq, alarm.last_seq, label)


def is_stored(db: Db, label: Label) -> bool:
    """Whether the verdicts and pixels of all its frames are in the folder already."""
    logged, count = runs.last_seq(db, label.run) or 0, label.last_seq - label.first_seq + 1
    return label.last_seq < logged and frames.count_lit(db, *label[:3]) == count


def ask_for_frames(db: Db, actor: log.Actor, label: Label) -> str:
    """Have a running monitor write what it still holds of these frames."""
    span = f"{label.first_seq}:{label.last_seq}:{label.run}"
    done = "asked the monitor to keep frames for a label"
    return log.append(db, actor, log.Event.KEEP_FRAMES, span, done)


def asked_frames(entry: log.LogEntry, run: str) -> range | None:
    """The frames of `run` that a log entry asks for, if it does."""
    if entry.action is not log.Event.KEEP_FRAMES or entry.subject is None:
        return None
    first, last, of_run = entry.subject.split(":", 2)
    return range(int(first), int(last) + 1) if of_run == run else None


def check_range(db: Db, label: Label) -> None:
    """Refuse frames that the run never had."""
    run, first, last = label.run, label.first_seq, label.last_seq
    if (logged := runs.last_seq(db, run)) is None:
        raise InputError(
            f"this data folder has no run {run!r}; use the whole `run` of a frame message, or one "
            "from `meltwatch label queue`"
        )
    if not 0 <= first <= last < first + MAX_RANGE:
        raise InputError(
            f"frames {first} to {last} are no range; give the first, then the last, "
            f"at most {MAX_RANGE} apart"
        )
    if last > logged:
        raise InputError(f"run {run} has frames up to {logged}, not {last}")


def outcome(db: Db, number: int) -> Labelled:
    (label,) = labels.of_set(db, number)
    counts = verdict_counts(db, *label[:3])
    with_pixels, idle = frames.count_lit(db, *label[:3]), counts["idle"]
    lit = max(counts.total() - idle, with_pixels)
    name, known = label.label, kinds.known(db, without_set=number)
    return Labelled(
        number, name, lit, with_pixels, disagreeing(label, counts), idle,
        name not in known, kinds.likely_meant(name, known),
    )  # fmt: skip
