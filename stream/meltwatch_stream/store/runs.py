"""Runs of the monitor, and the settings that each used."""

import json
from collections.abc import Mapping

from meltwatch_models.info import Capture
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.rows import insert, value


def begin(db: Db, run: str, source: str, t_us: int) -> None:
    insert(db, "runs", id=run, source=source, started_us=t_us, alive_us=t_us)


def had_camera(db: Db) -> bool:
    query = """SELECT 1 FROM runs WHERE (source = 'genicam' OR source GLOB 'genicam:*')
               AND EXISTS (SELECT 1 FROM verdicts WHERE run = runs.id)"""
    return db.execute(query).fetchone() is not None


def mark_alive(db: Db, run: str, t_us: int) -> None:
    db.execute("UPDATE runs SET alive_us = ? WHERE id = ?", (t_us, run))


def note_settings(
    db: Db,
    run: str,
    number: int,
    t_us: int,
    settings: Mapping[str, object],
    capture: Capture | None,
) -> None:
    """Record what a `settings` number stands for. A camera's `capture` may follow later."""
    insert(
        db, "run_settings", "UPDATE SET capture = coalesce(excluded.capture, capture)",
        run=run, number=number, t_us=t_us, settings=json.dumps(settings),
        capture=capture and capture.model_dump_json(),
    )  # fmt: skip


def first_capture(db: Db, run: str) -> Capture | None:
    query = "SELECT capture FROM run_settings WHERE run = ? AND capture NOT NULL ORDER BY number"
    return Capture.model_validate_json(text) if (text := value(db, query, run)) else None


def last_seq(db: Db, run: str) -> int | None:
    """None for an unknown run. It reads the stretches, which outlast an archived job's verdicts."""
    newest = """SELECT max((SELECT ifnull(max(last_seq), 0) FROM stretches WHERE run = ?1),
                           (SELECT ifnull(max(seq), 0) FROM frames WHERE run = ?1))"""
    found: int | None = value(db, f"SELECT ({newest}) FROM runs WHERE id = ?1", run)
    return found
