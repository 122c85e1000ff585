"""Upgrading what release 0.1.0 stored: beside other processes, through a kill, and further on."""

import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from filelock import FileLock

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_stream.control import Control
from meltwatch_stream.store import log, migrations
from meltwatch_stream.store.archive import archive_job, restore_job, verify_archive
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.log import Event
from meltwatch_stream.store.rows import column

pytestmark = pytest.mark.usefixtures("format_1")
NEWEST = len(migrations.SCRIPTS)

KILLED_MIDWAY = """
import os, sqlite3
from meltwatch_stream.store import migrations
db = sqlite3.connect("data/meltwatch.sqlite", isolation_level=None)
db.execute("PRAGMA cache_size = 1")  # so that uncommitted pages reach the disk
db.set_trace_callback(lambda statement: "user_version = 2" in statement and os._exit(9))
migrations.migrate(db, 1)
"""


def stored(folder):
    with closing(sqlite3.connect(f"{folder}/meltwatch.sqlite")) as db:
        return migrations.format_of(db), list(db.iterdump())


def entries(folder):
    with DataFolder(folder).reading() as db:
        return log.after(db, 0)


def test_the_scripts_are_numbered_without_a_gap():
    names = sorted(path.name for path in Path(migrations.__file__).parent.glob("*.sql"))
    assert [int(name[:4]) for name in names] == list(range(1, NEWEST + 1))


def test_the_old_logs_words_become_events_and_it_stays_append_only():
    changes = [(each.action, each.subject) for each in entries("data") if "is" in each.detail]
    assert {(Event.ADJUST, "default"), (Event.SET_ASIDE, "thin")} <= set(changes)
    *theirs, own = entries("restored")
    assert (own.action, own.restored) == (Event.RESTORE, False)
    assert [(each.action, each.restored) for each in theirs] == [
        (each.action, True) for each in entries("archive")
    ]
    with pytest.raises(MeltwatchError, match="append-only"), DataFolder("data").writing() as db:
        db.execute("UPDATE log SET who = 'nobody'")


def test_a_kill_midway_leaves_the_old_format_whole():
    before = stored("data")
    assert subprocess.run([sys.executable, "-c", KILLED_MIDWAY], timeout=60).returncode == 9
    assert stored("data") == before
    assert (len(entries("data")), stored("data")[0]) == (24, NEWEST)


def test_several_that_open_at_once_upgrade_it_once(monkeypatch):
    together, acquire = threading.Barrier(4, timeout=30), FileLock.acquire

    def after_all_saw_format_1(lock, *arguments, **more):
        if lock.lock_file.endswith("set-up.lock"):
            together.wait()
        return acquire(lock, *arguments, **more)

    monkeypatch.setattr(FileLock, "acquire", after_all_saw_format_1)
    with ThreadPoolExecutor(4) as pool:
        assert [len(each) for each in pool.map(entries, ["data"] * 4)] == [24] * 4


def test_a_folder_is_not_upgraded_under_a_running_monitor():
    before = stored("data")
    with FileLock("data/monitor.lock"), pytest.raises(InputError, match="earlier release"):
        DataFolder("data")
    assert stored("data") == before


def test_an_old_archive_is_only_read(format_1):
    def files():
        return {path: path.read_bytes() for path in Path("archive").rglob("*") if path.is_file()}

    before, archive = files(), DataFolder("archive")
    with archive.reading() as db:
        assert log.after(db, 0)[0].action is Event.START_JOB
        assert files() == before  # no journal or lock either, which read-only media would refuse
    with pytest.raises(MeltwatchError, match="it is an archive"):
        Control(archive).acknowledge("all")
    assert not archive.is_monitored
    restore_job(Path("archive"), Path("new"))
    assert files() == before


def test_a_newer_format_is_refused_by_name(monkeypatch):
    DataFolder("data")
    monkeypatch.setattr(migrations, "SCRIPTS", migrations.SCRIPTS[:-1])
    with pytest.raises(InputError, match=f"has format {NEWEST}, .* up to {NEWEST - 1}; upgrade"):
        DataFolder("data")


@pytest.mark.parametrize(
    "table", ["frames", "pixels", "verdicts", "stretches", "alarms", "labels", "label_sets", "runs"]
)
def test_a_new_column_takes_one_script_and_travels_with_its_job(table, monkeypatch):
    def values(folder):
        with DataFolder(folder).reading() as db:
            return set(column(db, f"SELECT heat FROM {table}"))

    script = f"ALTER TABLE {table} ADD COLUMN heat REAL NOT NULL DEFAULT 1;"
    monkeypatch.setattr(migrations, "SCRIPTS", [*migrations.SCRIPTS, script])
    with DataFolder("data").writing() as db:
        db.execute(f"UPDATE {table} SET heat = 2")
    archive_job(DataFolder("data"), "sim-5-1", Path("second"))
    restore_job(Path("second"), Path("from-second"))
    restore_job(Path("archive"), Path("from-first"))
    assert values("second") == values("from-second") == {2}
    assert values("archive") == values("from-first") == {1}
    assert verify_archive(Path("archive"))
