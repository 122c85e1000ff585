"""Looking back: the settings that frames were judged with, and the frames that were kept."""

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from meltwatch_models.info import Capture, NodeValue
from meltwatch_stream.messages import Alarm, FrameMessage
from meltwatch_stream.store import alarms, log, runs, verdicts
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.labelling.labels import GOOD
from meltwatch_stream.store.log import Event
from meltwatch_stream.store.rows import column, value

_KEPT = """SELECT frames.run, seq, t_us, job, layer, track, x_mm, y_mm, verdict, score, model,
           settings, label, cropped FROM frames LEFT JOIN labels ON labels.id = label_id"""


class Kept(NamedTuple):
    """A frame whose pixels are in the folder."""

    run: str
    seq: int
    t_us: int
    job: str | None
    layer: int | None
    track: int | None
    x_mm: float | None
    y_mm: float | None
    verdict: str
    score: float | None
    model: str | None
    settings: int
    label: str | None
    cropped: bool = False


class Used(NamedTuple):
    """One `settings` number of a run, as `Recipe.describe` recorded it."""

    run: str
    number: int
    t_us: int
    first_seq: int
    last_seq: int
    values: dict[str, Any]


def sources(db: Db) -> dict[str, str]:
    """What each run watched."""
    return dict(db.execute("SELECT id, source FROM runs").fetchall())


def is_simulated(db: Db, run: str) -> bool:
    """Whether a run's frames came from the simulated cell, be it live, from files or recorded."""
    query = """SELECT 1 FROM runs JOIN run_settings ON run = id
               WHERE id = ? AND (source = 'sim' OR json_extract(capture, '$.simulated'))"""
    return db.execute(query, (run,)).fetchone() is not None


def settings_of(db: Db, run: str, number: int) -> dict[str, Any]:
    query = "SELECT settings FROM run_settings WHERE run = ? AND number = ?"
    return dict(json.loads(value(db, query, run, number) or "{}"))


def camera_nodes(db: Db) -> dict[str, NodeValue]:
    """The camera's own settings, as it last reported them; none for a replay."""
    capture = value(db, "SELECT capture FROM run_settings ORDER BY rowid DESC LIMIT 1")
    return Capture.model_validate_json(capture or "{}").camera


def settings_in(db: Db, job: str) -> list[Used]:
    """The settings that judged a job's frames, each with the time of its first frame."""
    # Settings never come back, so a layer that ends with those it began with had no others.
    rows = db.execute(
        """WITH ends AS MATERIALIZED (
               SELECT layer, min(rowid) AS head, max(rowid) AS tail
               FROM stretches WHERE job = ?1 GROUP BY layer
           ), mixed AS (
               SELECT ends.layer FROM ends
               JOIN stretches a ON a.rowid = head JOIN stretches z ON z.rowid = tail
               WHERE (a.run, a.settings) != (z.run, z.settings))
           SELECT run, settings, min(first_us) AS since, min(first_seq), max(last_seq)
           FROM stretches WHERE rowid IN (
               SELECT head FROM ends UNION SELECT tail FROM ends UNION
               SELECT s.rowid FROM mixed CROSS JOIN stretches s
               WHERE job = ?1 AND s.layer IS mixed.layer)
           GROUP BY run, settings ORDER BY since""",
        (job,),
    )
    return [Used._make((*row, settings_of(db, *row[:2]))) for row in rows.fetchall()]


def acceptance_rules(db: Db, job: str) -> list[dict[str, Any]]:
    """Each set of rules that was in force during a job; an empty one where none was recorded."""
    at = "SELECT settings FROM stretches WHERE run = spans.run AND last_seq >= spans.{}_seq"
    first, last = (f"({at.format(end)} ORDER BY last_seq LIMIT 1)" for end in ("first", "last"))
    query = f"""SELECT DISTINCT json_extract(settings, '$.acceptance') FROM spans
                JOIN run_settings USING (run) WHERE job = ? AND number BETWEEN {first} AND {last}"""
    return [json.loads(each or "{}") for each in column(db, query, job)]


def reference_job(db: Db, recipe: str | None, other_than: str) -> str | None:
    """The job of this recipe that was last labelled good as a whole."""
    query = """SELECT job FROM label_sets
               CROSS JOIN labels ON labels.id = (
                   SELECT max(id) FROM labels WHERE label_set = label_sets.id)
               CROSS JOIN stretches AS s ON s.run = labels.run AND s.last_seq = labels.last_seq
               JOIN run_settings AS used ON used.run = s.run AND number = s.settings
               WHERE origin = 'reference job' AND undone_us IS NULL AND job != ?
                   AND json_extract(used.settings, '$.recipe') IS ?
               ORDER BY label_sets.t_us DESC"""
    found: str | None = value(db, query, other_than, recipe)
    return found


def changes_to(db: Db, job: str, used: list[Used]) -> list[log.LogEntry]:
    """What was done while a job was open, and to its alarms and frames at any time."""
    sets = """SELECT CAST(label_set AS TEXT) FROM json_each(:spans) CROSS JOIN labels
              WHERE run = json_extract(value, '$[0]') AND last_seq >= json_extract(value, '$[1]')
                  AND first_seq <= json_extract(value, '$[2]')"""
    condition = f"""CASE
        WHEN restored OR action IN (:START_JOB, :END_JOB, :ARCHIVE, :RESTORE, :DESCRIBE_PART,
            :SIGN_OFF) THEN subject = :job
        WHEN action = :ACKNOWLEDGE THEN subject IN (SELECT id FROM alarms WHERE {alarms.OF_JOB})
        WHEN action IN (:LABEL, :UNDO_LABEL) THEN subject IN ({sets})
        -- What this cell did while a restored job ran elsewhere has nothing to do with it.
        ELSE action != :KEEP_FRAMES AND n > (
                SELECT min(n) FROM log WHERE subject = :job AND action = :START_JOB AND NOT restored
            ) AND EXISTS (
                SELECT 1 FROM jobs WHERE name = :job
                AND t_us BETWEEN started_us AND ifnull(ended_us, t_us))
        END ORDER BY n"""
    spans = json.dumps([(each.run, each.first_seq, each.last_seq) for each in used])
    return log.where(db, condition, {"job": job, "spans": spans, **Event.__members__})


def label_within(db: Db, run: str, first_seq: int, last_seq: int) -> str | None:
    """The labels in force among a range's kept frames, each as "partly" unless one covers it all.

    One frame labelled good must not make a whole alarm read as a false one. An inspection's
    finding lies somewhere in its frames, so it confirms the alarm as a whole.
    """
    rows = db.execute(
        """SELECT label, sum(iif(somewhere, 0, min(last_seq, ?3) - max(first_seq, ?2) + 1)),
               max(somewhere)
           FROM labels WHERE id IN (
               SELECT label_id FROM frames WHERE run = ?1 AND seq BETWEEN ?2 AND ?3)
           GROUP BY label ORDER BY 2 DESC""",
        (run, first_seq, last_seq),
    ).fetchall()
    if any(found for *_, found in rows):
        return ", ".join(label for label, *_ in rows if label != GOOD)
    if len(rows) == 1 and rows[0][1] > last_seq - first_seq:
        return str(rows[0][0])
    return ", ".join(f"partly {label}" for label, *_ in rows) or None


def last_seq_so_far(db: Db, alarm: Alarm) -> int:
    """An active alarm's own `last_seq` is only that of the frame that raised it."""
    newest = runs.last_seq(db, alarm.run) if alarm.cleared_us is None else None
    return max(alarm.last_seq, newest or 0)


def kept(db: Db, run: str, first_seq: int, last_seq: int, most: int) -> list[Kept]:
    """The kept frames of a range in order, evenly thinned to at most `most`."""
    within, span = "frames.run = ? AND seq BETWEEN ? AND ?", (run, first_seq, last_seq)
    count = value(db, f"SELECT count(*) FROM frames WHERE {within}", *span)
    every = max(1, math.ceil(count / most))
    rows = db.execute(f"{_KEPT} WHERE {within} ORDER BY seq", span)
    return [Kept(*row) for index, row in enumerate(rows) if index % every == 0]


def kept_around(db: Db, run: str, first_seq: int, last_seq: int, margin: int) -> list[Kept]:
    """Up to `margin` kept frames on each side of a range, in order."""
    query = f"{_KEPT} WHERE frames.run = ? AND seq {{}} ? ORDER BY seq {{}} LIMIT ?"
    before = db.execute(query.format("<", "DESC"), (run, first_seq, margin)).fetchall()
    after = db.execute(query.format(">", "ASC"), (run, last_seq, margin))
    return [Kept(*row) for row in (*reversed(before), *after)]


def newest_verdicts(db: Db, run: str, after_seq: int, most: int) -> Iterator[FrameMessage]:
    """What has been logged since `after_seq`, but no more than the last `most` frames."""
    last = verdicts.last_seq(db, run)
    if last is not None:
        yield from verdicts.read(db, run, max(after_seq + 1, last - most), last)
