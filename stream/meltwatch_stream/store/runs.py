"""Runs of the monitor, and the settings that each used."""

import json
from collections.abc import Mapping

from meltwatch_models.info import Capture
from meltwatch_stream.store.folder import Db


def begin(db: Db, run: str, source: str, t_us: int) -> None:
    db.execute("INSERT INTO runs VALUES (?, ?, ?, ?)", (run, source, t_us, t_us))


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
    db.execute(
        """INSERT INTO run_settings VALUES (?, ?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET capture = coalesce(excluded.capture, capture)""",
        (run, number, t_us, json.dumps(settings), capture.model_dump_json() if capture else None),
    )
