"""What of a job nobody watched: when the monitor was down or saw nothing, and frames unjudged."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from meltwatch_stream.clock import now_us
from meltwatch_stream.store import jobs
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.summaries import Place

_HEARTBEAT_US = 3_000_000
"""A running monitor notes that it is alive well within this time."""

Cause: TypeAlias = Literal["monitor down", "camera down", "blind", "recording paused"]


class Outage(NamedTuple):
    cause: Cause
    first_us: int
    last_us: int
    before: Place | None
    """The last place seen before it."""
    after: Place | None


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
    """How long the job was open."""
    outages: list[Outage]
    unjudged: list[Unjudged]

    @property
    def unmonitored_us(self) -> int:
        return sum(each.last_us - each.first_us for each in self.outages)


def coverage(db: Db, job: str, monitored: bool) -> Coverage:
    """`monitored` tells whether a monitor runs now, and so has lived past its last heartbeat."""
    moment_us = now_us()
    recent_us = moment_us - _HEARTBEAT_US if monitored else moment_us
    periods = [(each.started_us, each.ended_us or moment_us) for each in jobs.open_periods(db, job)]
    down = [each for period in periods for each in _down(db, *period, recent_us, moment_us)]
    down += [
        ("recording paused", first, last)
        for first, last in jobs.pauses(db, job)
        if not any(each[1] <= first < each[2] for each in down)
    ]
    outages = [
        Outage(cause, first, last, _place(db, job, first, "<="), _place(db, job, last, ">="))
        for cause, first, last in down
    ]
    unjudged = db.execute(
        """SELECT layer, track, min(first_us), max(last_us), sum(lost), sum(unknown),
                  min(x_mm), max(x_mm), min(y_mm), max(y_mm)
           FROM stretches INDEXED BY stretches_of_note
           WHERE job = ? AND (defect OR unknown OR lost) AND (unknown OR lost)
           GROUP BY layer, track ORDER BY 3""",
        (job,),
    )
    return Coverage(
        sum(last - first for first, last in periods),
        sorted(outages, key=lambda each: each.first_us),
        [Unjudged(*row) for row in unjudged],
    )


def _down(
    db: Db, first_us: int, last_us: int, recent_us: int, moment_us: int
) -> Iterator[tuple[Cause, int, int]]:
    runs = db.execute(
        """SELECT id, started_us, iif(alive_us > :recent, :now, alive_us) AS until_us FROM runs
           WHERE started_us < :last AND until_us > :first ORDER BY started_us""",
        {"first": first_us, "last": last_us, "now": moment_us, "recent": recent_us},
    ).fetchall()
    watched_us = first_us
    for run, started_us, until_us in runs:
        if started_us > watched_us:
            yield "monitor down", watched_us, started_us
        counted_us, watched_us = max(watched_us, started_us), max(watched_us, until_us)
        # The other faults leave frames without a verdict, which are counted as such.
        faults = db.execute(
            """SELECT json_extract(message, '$.kind') AS kind, json_extract(message, '$.first_us'),
                      json_extract(message, '$.cleared_us')
               FROM alarms WHERE raised_us BETWEEN ? AND ? AND kind IN ('camera', 'blind')
               AND json_extract(message, '$.run') = ? ORDER BY 2""",
            (started_us, until_us + _HEARTBEAT_US, run),
        )
        for kind, from_us, cleared_us in faults:
            from_us, to_us = max(from_us, counted_us), min(cleared_us or last_us, last_us, until_us)
            if from_us < to_us:
                yield "camera down" if kind == "camera" else "blind", from_us, to_us
                counted_us = to_us
    if watched_us < last_us:
        yield "monitor down", watched_us, last_us


def _place(db: Db, job: str, t_us: int, side: Literal["<=", ">="]) -> Place | None:
    """Where the head was last seen before a time, or first seen after it."""
    order = "DESC" if side == "<=" else "ASC"
    row = db.execute(
        f"""SELECT job, layer, track, x_mm, y_mm, z_mm FROM stretches WHERE rowid IN (
                SELECT (SELECT rowid FROM stretches WHERE job = :job AND layer IS layers.layer
                        AND first_us {side} :t ORDER BY first_us {order} LIMIT 1)
                FROM layers WHERE job = :job)
            ORDER BY first_us {order} LIMIT 1""",
        {"job": job, "t": t_us},
    ).fetchone()
    return row and Place(*row)
