"""What was judged in each job and layer. These read the summaries, never the verdicts."""

import math
from difflib import get_close_matches

from msgspec import Struct, convert, json, structs

from meltwatch_models.errors import InputError
from meltwatch_stream.messages import Alarm
from meltwatch_stream.store import alarms, log
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.log import Event
from meltwatch_stream.store.rows import column, select

_COUNTS = ("ok", "defect", "idle", "unknown", "lost")
_SUMS = ", ".join(f"ifnull(sum({name}), 0) AS {name}" for name in _COUNTS)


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
    query = "SELECT name FROM jobs GROUP BY name ORDER BY max(started_us) DESC LIMIT ?"
    return [job(db, name) for name in column(db, query, limit)]


def job(db: Db, name: str) -> Job:
    source = f"""
        (SELECT name, min(started_us) AS started_us,
                iif(count(ended_us) = count(*), max(ended_us), NULL) AS ended_us
         FROM jobs WHERE name = :job GROUP BY name),
        (SELECT count(DISTINCT layer) AS layers, {_SUMS} FROM layers WHERE job = :job),
        (SELECT count(*) AS alarms, ifnull(sum(NOT acknowledged), 0) AS unacknowledged
         FROM alarms WHERE {alarms.OF_JOB}),
        (SELECT max(path) AS archive FROM archived WHERE job = :job)"""
    if not (found := select(db, Job, source, {"job": name})):
        known = column(db, "SELECT DISTINCT name FROM jobs")
        guess = "".join(f"did you mean {each!r}? " for each in get_close_matches(name, known, 1))
        raise InputError(f"there is no job {name!r}; {guess}`meltwatch jobs list` lists them")
    return found[0]


def layers(db: Db, name: str) -> list[Layer]:
    """A job's layers in order. Where the scale was set midway, the commoner unit's widths count."""
    rows = db.execute(
        f"""SELECT * FROM
            (SELECT layer, min(first_us) AS first_us, max(last_us) AS last_us, {_SUMS}
             FROM layers WHERE job = ?1 GROUP BY layer)
            JOIN (SELECT layer AS pool_layer, max(widths), unit, width_sum / widths AS width_mean,
                      width_square_sum / widths AS square_mean
                  FROM layers WHERE job = ?1 GROUP BY layer)
            ON layer IS pool_layer ORDER BY layer""",
        (name,),
    )
    found = []
    for row in rows:
        mean = row["width_mean"]
        spread = None if mean is None else math.sqrt(max(0, row["square_mean"] - mean**2))
        found.append(convert({**row, "width_sd": spread}, Layer))
    return found


def list_alarms(
    db: Db, limit: int = 100, of_job: str | None = None, unacknowledged: bool = False
) -> list[Alarm]:
    """The newest alarms, with the acknowledgements that no monitor has published yet."""
    conditions = ["NOT acknowledged" if unacknowledged else "true"]
    if of_job is not None:
        job(db, of_job)
        conditions.append(alarms.OF_JOB)
    rows = db.execute(
        f"""SELECT message, acknowledged FROM alarms WHERE {" AND ".join(conditions)}
            ORDER BY raised_us DESC LIMIT :limit""",
        {"job": of_job, "limit": limit},
    )
    found = []
    for message, acknowledged in rows.fetchall():
        alarm = json.decode(message, type=Alarm)
        unpublished = acknowledged and alarm.acknowledged_us is None
        if unpublished and (entry := log.latest(db, Event.ACKNOWLEDGE, alarm.id)):
            alarm = structs.replace(alarm, acknowledged_by=entry.who, acknowledged_us=entry.t_us)
        found.append(alarm)
    return found
