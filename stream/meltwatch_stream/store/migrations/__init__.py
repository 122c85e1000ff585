"""The database's formats: the script `NNNN_name.sql` leads to format NNNN from the one before."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

from meltwatch_stream.store.rows import value

SCRIPTS = [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.sql"))]


def format_of(db: sqlite3.Connection) -> int:
    return int(value(db, "PRAGMA user_version"))


def migrate(db: sqlite3.Connection, start: int) -> None:
    """Each script commits together with its number, so a kill leaves one format or the next."""
    if start == 0:
        db.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
    for number, script in enumerate(SCRIPTS[start:], start + 1):
        db.executescript(f"BEGIN IMMEDIATE; {script}\nPRAGMA user_version = {number}; COMMIT")


def migrated_tables(address: str, start: int) -> bytes:
    """An image of those tables of an archive that later scripts name, with the scripts applied."""
    named = set(re.findall(r"\w+", " ".join(SCRIPTS[start:])))
    with closing(sqlite3.connect(":memory:", isolation_level=None, uri=True)) as db:
        db.execute("ATTACH ? AS archive", (address,))
        parts = """SELECT type, name, tbl_name, sql FROM archive.sqlite_master
                   ORDER BY type != 'table'"""
        for kind, name, table, definition in db.execute(parts).fetchall():
            if definition and (name if kind == "trigger" else table) in named:
                db.execute(definition)
            if kind == "table" and table in named:  # of one definition, so the columns agree
                db.execute(f"INSERT INTO main.{table} SELECT * FROM archive.{table}")
        db.execute("DETACH archive")
        migrate(db, start)
        return db.serialize()
