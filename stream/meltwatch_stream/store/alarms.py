"""Stored alarms, and the revisions that the broker has yet to confirm."""

import msgspec

from meltwatch_models.errors import InputError
from meltwatch_stream.messages import Alarm
from meltwatch_stream.store import log
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.log import Event
from meltwatch_stream.store.rows import column, insert, value

_OF_SIGHT = "json_extract(message, '$.kind') IN ('camera', 'blind')"
OF_JOB = f"""alarms.rowid IN (
    SELECT rowid FROM alarms WHERE job = :job
    UNION SELECT alarms.rowid FROM (
        SELECT run, first_seq FROM spans AS own WHERE job = :job AND job IS NOT (
            SELECT job FROM spans WHERE run = own.run AND first_seq < own.first_seq
            ORDER BY first_seq DESC LIMIT 1)
    ) CROSS JOIN alarms
    WHERE json_extract(message, '$.run') = +run
        AND json_extract(message, '$.last_seq') >= +first_seq
        AND json_extract(message, '$.first_seq') <= first_seq
    UNION SELECT alarms.rowid FROM alarms INDEXED BY alarms_active CROSS JOIN spans
    WHERE active AND spans.job = :job AND run = json_extract(message, '$.run')
        AND json_extract(message, '$.first_seq') <= last_seq
    UNION SELECT alarms.rowid FROM jobs CROSS JOIN alarms INDEXED BY alarms_of_sight
    WHERE name = :job AND {_OF_SIGHT} AND raised_us <= started_us
        AND (active OR json_extract(message, '$.last_us') > started_us))"""
"""In SQL, the alarms that were raised in `:job`, or that went on into it."""

_decode = msgspec.json.Decoder(Alarm).decode


def save(db: Db, alarm: Alarm) -> None:
    message = msgspec.json.encode(alarm).decode()
    insert(
        db, "alarms", "UPDATE SET active = excluded.active, message = excluded.message",
        id=alarm.id, job=alarm.context and alarm.context.job, raised_us=alarm.raised_us,
        active=alarm.cleared_us is None, acknowledged=alarm.acknowledged_us is not None,
        message=message,
    )  # fmt: skip
    query = "REPLACE INTO outbox (alarm, revision, message) VALUES (?, ?, ?)"
    db.execute(query, (alarm.id, alarm.revision, message))


def mark_delivered(db: Db, alarm: Alarm) -> None:
    db.execute("DELETE FROM outbox WHERE alarm = ? AND revision = ?", (alarm.id, alarm.revision))


def undelivered(db: Db, most: int = -1) -> list[Alarm]:
    """The oldest `most`, or all."""
    rows = db.execute("SELECT message FROM outbox ORDER BY n LIMIT ?", (most,))
    return [_decode(row[0]) for row in rows]


def count_undelivered(db: Db) -> int:
    return int(value(db, "SELECT count(*) FROM outbox"))


def get(db: Db, alarm_id: str) -> Alarm:
    if (message := value(db, "SELECT message FROM alarms WHERE id = ?", alarm_id)) is None:
        raise InputError(
            f"there is no alarm {alarm_id!r}; use the whole `id` of an alarm message, or one from "
            "`meltwatch alarms list`"
        )
    return _decode(message)


def active(db: Db) -> list[Alarm]:
    return [*map(_decode, column(db, "SELECT message FROM alarms WHERE active ORDER BY raised_us"))]


def of_sight(db: Db, job: str) -> list[Alarm]:
    """A job's `camera` and `blind` alarms."""
    rows = db.execute(f"SELECT message FROM alarms WHERE {_OF_SIGHT} AND {OF_JOB}", {"job": job})
    return [_decode(row[0]) for row in rows]


def unacknowledged(db: Db) -> list[str]:
    return column(db, "SELECT id FROM alarms WHERE NOT acknowledged ORDER BY raised_us, rowid")


def acknowledge(db: Db, actor: log.Actor, alarm_id: str) -> str:
    """Acknowledge one alarm or `all`. The monitor publishes it, now or when it next starts."""
    ids = unacknowledged(db) if alarm_id.lower() == "all" else [get(db, alarm_id).id]
    done = 0
    for each in ids:
        update = "UPDATE alarms SET acknowledged = 1 WHERE id = ? AND NOT acknowledged"
        if db.execute(update, (each,)).rowcount:
            log.append(db, actor, Event.ACKNOWLEDGE, each, f"acknowledged alarm {each}")
            done += 1
    return f"acknowledged {done} alarm{'' if done == 1 else 's'}"
