"""What was judged in each job and layer. These read the summaries, never the verdicts."""

import math
from difflib import get_close_matches

from msgspec import Struct, json, structs

from meltwatch_models.errors import InputError
from meltwatch_stream.messages import Alarm
from meltwatch_stream.store.folder import Db

_COUNTS = ("ok", "defect", "idle", "unknown", "lost")
_SUMS = ", ".join(f"ifnull(sum({name}), 0)" for name in _COUNTS)


class Job(Struct, frozen=True):
    name: str
    started_us: int
    ended_us: int | None
    """None while the job is open."""
    layers: int
    ok: int
    defect: int
    idle: int
    unknown: int
    lost: int
    alarms: int
    unacknowledged: int
    archive: str | None
    """Where its verdicts and unlabelled pixels went, if they were removed."""


class Layer(Struct, frozen=True):
    layer: int | None
    first_us: int
    last_us: int
    ok: int
    defect: int
    idle: int
    unknown: int
    lost: int
    width_mean: float | None
    width_sd: float | None
    unit: str | None


def list_jobs(db: Db, limit: int = 100) -> list[Job]:
    """The jobs that ran last, the newest first."""
    names = db.execute(
        "SELECT name FROM jobs GROUP BY name ORDER BY max(started_us) DESC LIMIT ?", (limit,)
    )
    return [job(db, name) for (name,) in names.fetchall()]


def job(db: Db, name: str) -> Job:
    started_us, *rest = db.execute(
        f"""SELECT * FROM
            (SELECT min(started_us), iif(count(ended_us) = count(*), max(ended_us), NULL)
             FROM jobs WHERE name = ?1),
            (SELECT count(DISTINCT layer), {_SUMS} FROM layers WHERE job = ?1),
            (SELECT count(*), ifnull(sum(NOT acknowledged), 0) FROM alarms WHERE job = ?1),
            (SELECT max(path) FROM archived WHERE job = ?1)""",
        (name,),
    ).fetchone()
    if started_us is None:
        known = [each for (each,) in db.execute("SELECT DISTINCT name FROM jobs")]
        guess = "".join(f"did you mean {each!r}? " for each in get_close_matches(name, known, 1))
        raise InputError(f"there is no job {name!r}; {guess}`meltwatch jobs list` lists them")
    return Job(name, started_us, *rest)


def layers(db: Db, name: str) -> list[Layer]:
    """A job's layers in order. Where the scale was set midway, the commoner unit's widths count."""
    rows = db.execute(
        f"""SELECT totals.*, widths, width_sum, width_square_sum, unit FROM
            (SELECT layer, min(first_us), max(last_us), {_SUMS}
             FROM layers WHERE job = ?1 GROUP BY layer) AS totals
            JOIN (SELECT layer, max(widths) AS widths, width_sum, width_square_sum, unit
                  FROM layers WHERE job = ?1 GROUP BY layer) AS pools
            ON totals.layer IS pools.layer ORDER BY totals.layer""",
        (name,),
    )
    found = []
    for *totals, count, total, squares, unit in rows:
        mean = total / count if count else None
        spread = None if mean is None else math.sqrt(max(0, squares / count - mean**2))
        totals += mean, spread, unit
        found.append(Layer(*totals))
    return found


def list_alarms(
    db: Db, limit: int = 100, of_job: str | None = None, unacknowledged: bool = False
) -> list[Alarm]:
    """The newest alarms, with the acknowledgements that no monitor has published yet."""
    conditions = ["NOT acknowledged" if unacknowledged else "true"]
    if of_job is not None:
        job(db, of_job)
        conditions.append("job = :job")
    rows = db.execute(
        f"""SELECT message, acknowledged FROM alarms WHERE {" AND ".join(conditions)}
            ORDER BY raised_us DESC LIMIT :limit""",
        {"job": of_job, "limit": limit},
    )
    found = []
    for message, acknowledged in rows.fetchall():
        alarm = json.decode(message, type=Alarm)
        if acknowledged and alarm.acknowledged_us is None:
            query = "SELECT who, t_us FROM log WHERE subject = ? AND action = 'acknowledge'"
            who, t_us = db.execute(query, (alarm.id,)).fetchone() or (None, None)
            alarm = structs.replace(alarm, acknowledged_by=who, acknowledged_us=t_us)
        found.append(alarm)
    return found
