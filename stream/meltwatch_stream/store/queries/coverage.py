"""What of a job nobody watched. Only frames count as evidence; runs and alarms give the cause."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from statistics import median
from typing import Literal, NamedTuple, TypeAlias

from msgspec import structs

from meltwatch_stream.clock import now_us
from meltwatch_stream.store import alarms, job_totals, jobs, log, spans
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.log import Event
from meltwatch_stream.store.rows import select, value
from meltwatch_stream.store.spans import BREAK_US, Span
from meltwatch_stream.store.summaries import Place

UNWRITTEN_US = 3_000_000
"""A running monitor has written a frame's verdict well within this time."""

_SLOWEST_US = 10_000_000
_FIRST_CONTEXT_US = 5_000_000
"""A job that a monitor hears of this soon after its start was probably under way."""

Cause: TypeAlias = Literal[
    "start not seen", "monitor down", "camera down", "blind", "frames lost", "no frames",
    "recording paused",
]  # fmt: skip
_Times: TypeAlias = tuple[int, int]


class Outage(NamedTuple):
    """A gap. One whose cause is `start not seen` has an unknown length, and is given none."""

    cause: Cause
    first_us: int
    last_us: int
    before: Place | None
    """The last place seen before it."""
    after: Place | None
    lost: int = 0

    @property
    def layers(self) -> tuple[range, set[int]]:
        """The layers that lie wholly in it, and those at its ends."""
        before, after = (each and each.layer for each in (self.before, self.after))
        ends = {each for each in (before, after) if each is not None}
        if after is None or (self.before and before is None):
            return range(0), ends
        return range(1 if before is None else before + 1, after), ends


class Unjudged(NamedTuple):
    """The frames of one track that were lost or got no verdict, and the bounds of where."""

    layer: int | None
    track: int | None
    first_us: int
    last_us: int
    lost: int
    unknown: int
    x_from_mm: float | None
    x_to_mm: float | None
    y_from_mm: float | None
    y_to_mm: float | None


class Coverage(NamedTuple):
    open_us: int
    """How long the job lasted, gaps included."""
    outages: list[Outage]
    judged: int
    lit: int
    """The frames outside the gaps that should have been judged."""

    @property
    def unmonitored_us(self) -> int:
        return sum(each.last_us - each.first_us for each in self.outages)

    @property
    def start_unseen(self) -> bool:
        return any(each.cause == "start not seen" for each in self.outages)

    @property
    def share(self) -> float:
        """The share of the time watched, times that of its lit frames judged."""
        watched = 1 - self.unmonitored_us / max(self.open_us, 1)
        return watched * self.judged / max(self.lit, 1)


class _Run(NamedTuple):
    id: str
    source: str
    started_us: int
    alive_us: int


def coverage(db: Db, job: str, monitored: bool) -> Coverage:
    """`monitored` tells whether a monitor runs now, whose newest frames are not yet written."""
    totals, timeline = job_totals.job(db, job), _Timeline(db, job, monitored)
    outages = [*timeline.live_breaks(), *timeline.recorded_breaks()]
    outages += timeline.blind([(each.first_us, each.last_us) for each in outages])
    outages.sort(key=lambda each: each.first_us)
    lost = totals.lost - sum(each.lost for each in timeline.spans)
    judged = totals.ok + totals.defect
    return Coverage(timeline.open_us, outages, judged, judged + totals.unknown + lost)


def unjudged(db: Db, job: str) -> list[Unjudged]:
    """Frames lost in a gap belong to that, and are left out."""
    rows = db.execute(
        f"""SELECT layer, track, min(first_us), max(last_us), sum(missing), sum(unknown),
                  min(x_mm), max(x_mm), min(y_mm), max(y_mm)
           FROM (SELECT *, {spans.LOST_HERE.format("s")} AS missing
                 FROM stretches AS s INDEXED BY stretches_of_note
                 WHERE job = ? AND (defect OR unknown OR lost))
           WHERE unknown OR missing GROUP BY layer, track ORDER BY 3""",
        (job,),
    )
    return [Unjudged(*row) for row in rows]


def layers(db: Db, job: str) -> list[job_totals.Layer]:
    """A job's layers, less the frames lost in gaps, which were counted where the gap ended."""
    in_gaps: Counter[int | None] = Counter()
    for span in spans.of_job(db, job):
        if span.lost and (place := _place(db, span.run, span.first_seq)):
            in_gaps[place.layer] += span.lost
    found = job_totals.layers(db, job)
    return [structs.replace(each, lost=each.lost - in_gaps[each.layer]) for each in found]


class _Timeline:
    """A job's spans in the order seen. Only neighbours' times are compared, as clocks may step."""

    def __init__(self, db: Db, job: str, monitored: bool) -> None:
        self._db, self._job, self.spans = db, job, spans.of_job(db, job)
        periods, moment_us = jobs.open_periods(db, job), now_us()
        self._recorded = [(p.started_us, p.ended_us or 0) for p in periods if p.recorded]
        self._live = [
            each
            for each in self.spans
            if not any(first_us <= each.first_us <= last_us for first_us, last_us in self._recorded)
        ]
        if self._live or not self._recorded:
            periods = [each for each in periods if not each.recorded] or periods
        entries = log.where(db, "subject = ? ORDER BY n", (job,))
        self._starts, ends = (
            [each for each in entries if each.action is action]
            for action in (Event.START_JOB, Event.END_JOB)
        )
        first, last = periods[0], periods[-1]
        self._from_us, self._to_us = first.started_us, last.ended_us or moment_us
        if last.ended_us == last.started_us and ends:  # the clock was set back past its start
            self._to_us = min(self._to_us, ends[-1].t_us)
        self._is_writing = monitored and abs(moment_us - self._to_us) < UNWRITTEN_US
        near = "started_us < ? AND alive_us > ? OR id IN (SELECT run FROM spans WHERE job = ?)"
        self._runs = select(db, _Run, f"runs WHERE {near}", (self._to_us, self._from_us, job))
        self._alive = [(each.started_us, each.alive_us) for each in self._runs]
        self._faults = alarms.of_sight(db, job)
        self._closed: list[_Times] = []
        for (period, following), end in zip(pairwise(periods), ends, strict=False):
            if not period.recorded:
                closed = period.ended_us or 0, following.started_us
                # Only a running monitor can tell that the cell's job had not gone on.
                unheard = _without(closed, self._alive) if end.via == "monitor" else []
                heard = _without(closed, unheard)
                least_us = _FIRST_CONTEXT_US if unheard else 0
                self._closed += [each for each in heard if _length([each]) > least_us]
        self._slack_us = max(BREAK_US, min(2 * self._frame_interval_us(), _SLOWEST_US))

    @property
    def open_us(self) -> int:
        live = [(each.first_us, each.last_us) for each in self._live]
        live += [times for *_, times in self._between()]
        parts = (part for times in live for part in _without(times, self._closed))
        return _length(parts) + _length(self._recorded)

    def live_breaks(self) -> Iterator[Outage]:
        for before, after, times in self._between():
            lost, gaps = after.lost if after else 0, _without(times, self._closed)
            is_unwritten = self._is_writing and not after
            slack_us = self._slack_us + UNWRITTEN_US * is_unwritten
            is_known = before and after and (lost or (after.run != before.run and gaps == [times]))
            if is_known or not (self._live or is_unwritten):
                slack_us = 0
            if not is_known and _length(gaps) > slack_us and self._cause(times, 0) == "no frames":
                gaps = _without(times, self._closed + spans.laser_off(self._db, self._job, *times))
            gaps = [each for each in gaps if _length([each]) > slack_us]
            if not (gaps or lost or (after and not before)):
                continue
            ends = (
                before and _place(self._db, before.run, before.last_seq),
                after and _place(self._db, after.run, after.first_seq),
            )
            for gap in gaps:
                yield Outage(self._cause(gap, lost), *gap, *ends, lost if gap is gaps[-1] else 0)
            if after and not gaps:
                if not before and self._began_unseen(after):
                    yield Outage("start not seen", after.first_us, after.first_us, *ends, lost)
                elif lost:  # the clock was set back meanwhile
                    yield Outage("frames lost", after.first_us, after.first_us, *ends, lost)

    def recorded_breaks(self) -> Iterator[Outage]:
        """A recording's own pauses, and what of it was not played."""
        pauses = jobs.pauses(self._db, self._job)
        explained = [*pauses, *((each.first_us, each.last_us) for each in self.spans)]
        gaps: list[tuple[Cause, _Times]] = [("recording paused", each) for each in pauses]
        for period in self._recorded:
            unplayed = _without(period, explained)
            gaps += [
                ("monitor down", each) for each in unplayed if _length([each]) > self._slack_us
            ]
        query = f"SELECT first_us, {', '.join(Place._fields)} FROM stretches WHERE job = ?"
        rows = self._db.execute(f"{query} ORDER BY 1", (self._job,)).fetchall() if gaps else []
        for cause, times in gaps:
            following = bisect_left(rows, times[1], key=lambda row: row[0])
            before = Place(*rows[following - 1][1:]) if following else None
            after = Place(*rows[following][1:]) if following < len(rows) else None
            yield Outage(cause, *times, before, after)

    def blind(self, counted: list[_Times]) -> Iterator[Outage]:
        """Frames prove nothing from the last pool before a `blind` alarm to the first after it."""
        for alarm in self._faults:
            own = [each for each in self.spans if each.run == alarm.run]
            if alarm.kind != "blind" or not own:
                continue
            before, after = (
                self._db.execute(
                    f"""SELECT first_us, last_us, first_seq FROM stretches
                        INDEXED BY stretches_by_seq WHERE run = ? AND last_seq BETWEEN ? AND ?
                        AND job = ? AND ok + defect + unknown ORDER BY last_seq {order} LIMIT 1""",
                    (alarm.run, low, high, self._job),
                ).fetchone()
                for low, high, order in (
                    (own[0].first_seq, alarm.first_seq - 1, "DESC"),
                    (alarm.last_seq, own[-1].last_seq, "ASC"),
                )
            )
            times = (
                before["last_us"] if before else own[0].first_us,
                after["first_us"] if after else own[-1].last_us,
            )
            ends = [each and _place(self._db, alarm.run, each[2]) for each in (before, after)]
            for gap in _without(times, counted + self._closed):
                if gap[1] - gap[0] > BREAK_US:
                    counted.append(gap)
                    yield Outage("blind", *gap, ends[0], ends[1])

    def _between(self) -> Iterator[tuple[Span | None, Span | None, _Times]]:
        """The times before, between and after the live spans."""
        neighbours: list[Span | None] = [None, *self._live, None]
        for before, after in pairwise(neighbours) if self._live or not self._recorded else ():
            first_us = before.last_us if before else self._from_us
            yield before, after, (first_us, after.first_us if after else self._to_us)

    def _frame_interval_us(self) -> float:
        """Of a camera so slow that each of its frames is a span."""
        intervals = [
            (after.first_us - before.first_us) / max(after.first_seq - before.first_seq, 1)
            for before, after in pairwise(self.spans)
            if before.run == after.run
        ]
        singles = sum(each.first_seq == each.last_seq for each in self.spans)
        return median(intervals) if len(intervals) > 1 and 2 * singles > len(self.spans) else 0

    def _began_unseen(self, first: Span) -> bool:
        if (value(self._db, "SELECT min(layer) FROM layers WHERE job = ?", self._job) or 0) > 1:
            return True
        just_started = any(
            run.source.partition(":")[0] == "genicam"
            and abs(self._from_us - run.started_us) < _FIRST_CONTEXT_US
            for run in self._runs
        )
        by_cell = any((each.who, each.via) == log.CELL for each in self._starts[:1])
        return by_cell and (just_started or first.lost > 0)

    def _cause(self, gap: _Times, lost: int) -> Cause:
        """The one that explains most of it."""
        length_us = _length([gap])
        explained: dict[Cause, float] = {"frames lost" if lost else "no frames": length_us / 4}
        explained["monitor down"] = _length(_without(gap, self._alive))
        causes: dict[str, Cause] = {"camera": "camera down", "blind": "blind"}
        for kind, cause in causes.items():
            faults = [
                (each.first_us, each.cleared_us or gap[1])
                for each in self._faults
                if each.kind == kind
            ]
            explained[cause] = sum(
                _length([part]) - _length(_without(part, faults))
                for part in _without(gap, _without(gap, self._alive))
            )
        return max(explained, key=explained.__getitem__)


def _without(times: _Times, others: Iterable[_Times]) -> list[_Times]:
    """The parts of `times` that lie in none of `others`."""
    (first_us, last_us), parts = times, []
    for from_us, to_us in sorted(others):
        if from_us < to_us and from_us < last_us and to_us > first_us:
            parts.append((first_us, from_us))
            first_us = to_us
    return [each for each in (*parts, (first_us, last_us)) if each[0] < each[1]]


def _length(parts: Iterable[_Times]) -> int:
    return sum(last_us - first_us for first_us, last_us in parts)


def _place(db: Db, run: str, seq: int) -> Place | None:
    source = "stretches WHERE run = ? AND last_seq >= ? ORDER BY last_seq LIMIT 1"
    return next(iter(select(db, Place, source, (run, seq))), None)
