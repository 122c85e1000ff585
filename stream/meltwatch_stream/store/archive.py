"""Archiving a job. An archive is a data folder that holds that job alone, with checksums."""

import shutil
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_models.output import whole_file
from meltwatch_stream.clock import now_us
from meltwatch_stream.files.frame_sets import whole_folder
from meltwatch_stream.store import job_totals, log
from meltwatch_stream.store.folder import DATABASE, MODELS, SEALED, DataFolder, Db
from meltwatch_stream.store.labelling.labels import GOOD, settle
from meltwatch_stream.store.log import Event
from meltwatch_stream.store.queries import history
from meltwatch_stream.store.rows import column, insert, value
from meltwatch_stream.store.transfer.checksums import verify_sums, write_sums
from meltwatch_stream.store.transfer.job_copy import copy_job

_REMOVED_AT_ONCE = 500
_SETTLED_US = 2 * 10**6
_WAIT_S = 30
_FREED = f"""label_id IS NULL OR surplus OR reason IN ('all', 'clip', 'trace') AND EXISTS (
    SELECT 1 FROM labels JOIN label_sets ON label_sets.id = label_set
    WHERE labels.id = label_id AND label = '{GOOD}' AND origin = 'inspection')"""


class Archived(Struct, frozen=True):
    job: str
    path: str
    verdicts: int
    frames: int
    """Those with pixels."""
    message: str
    damaged: int = 0
    """The frames and segments of verdicts that could not be read, and were left out."""

    def __str__(self) -> str:
        return f"{self.message}: {self.verdicts:,} verdicts, the pixels of {self.frames:,} frames"


def archive_job(
    folder: DataFolder,
    job: str,
    out: Path,
    remove: bool = False,
    progress: Callable[[str, int, int], None] = lambda *_: None,
    actor: log.Actor | None = None,
) -> Archived:
    """Write an ended job to the new folder `out`.

    `remove` then frees its verdicts and unlabelled pixels, and the trace and clips of regions that
    an inspection found good. Its totals, map, alarms, labels and other labelled frames stay.
    """
    _await_last_frames(folder, job)
    with folder.reading() as db:
        totals = job_totals.job(db, job)
        newest = db.execute("SELECT (SELECT max(rowid) FROM verdicts), max(id) FROM frames")
        newest_segment, newest_frame = newest.fetchone()
    if totals.ended_us is None:
        raise InputError(f"job {job} is still open; end it with `meltwatch jobs end`")
    if totals.archive:
        raise InputError(f"job {job} was moved to {totals.archive}; copy that, or restore it")
    with whole_folder(out) as draft:
        copy = DataFolder(draft, create=True, draft=True)
        damaged = copy_job(folder, copy, job, progress)
        with folder.reading() as db:
            if job_totals.job(db, job).ended_us != totals.ended_us:
                raise MeltwatchError(
                    f"job {job} was opened again meanwhile; archive it when it ends"
                )
            used = history.settings_in(db, job)
            entries = list(history.changes_to(db, job, used))
        with copy.writing() as written:
            for entry in entries:
                insert(written, "log", **entry._asdict())
            done = _summary(written, job, out, f"archived job {job} to {out}", damaged)
            _seal(written)
        _copy_models(folder.path, draft, {each.values.get("model") for each in used})
        for lock in draft.glob("*.lock"):
            lock.unlink()
        progress("Writing checksums", 0, 0)
        write_sums(draft)
    if remove:
        progress("Checking the archive", 0, 0)
        verify_archive(out)
    with folder.writing() as db:
        log.append(db, actor or log.Actor.local(), Event.ARCHIVE, job, done.message)
        if remove:
            db.execute("REPLACE INTO archived (job, path) VALUES (?, ?)", (job, str(out.resolve())))
    if remove:
        progress("Freeing space", 0, 0)
        settle(folder)
        _remove(folder, "verdicts", "job = ? AND rowid <= ?", job, newest_segment)
        _remove(folder, "frames", f"job = ? AND id <= ? AND ({_FREED})", job, newest_frame)
    return done


def verify_archive(archive: Path) -> list[Path]:
    """The archive's files, once each has matched its checksum."""
    return verify_sums(archive, DATABASE)


def restore_job(
    archive: Path,
    data_dir: Path,
    progress: Callable[[str, int, int], None] = lambda *_: None,
    actor: log.Actor | None = None,
) -> Archived:
    """Bring an archived job into a data folder, which is made if need be. It may be repeated."""
    progress("Checking the archive", 0, 0)
    files = verify_archive(archive)
    if archive.resolve() == data_dir.resolve():
        raise InputError(f"{archive} is the archive itself; name the data folder with --data-dir")
    with (archived := DataFolder(archive)).reading() as source:
        job = value(source, "SELECT name FROM jobs")
        folder = DataFolder(data_dir, create=True)
        damaged = copy_job(archived, folder, job, progress)
        _copy_models(archive, data_dir, {path.stem for path in files if path.suffix == ".onnx"})
        done = _summary(source, job, archive, f"restored job {job} from {archive}", damaged)
        entries = log.after(source, 0, limit=-1)
    with folder.writing() as db:
        log.restore(db, job, entries)
        db.execute("DELETE FROM archived WHERE job = ?", (job,))
        log.append(db, actor or log.Actor.local(), Event.RESTORE, job, done.message)
    return done


def _await_last_frames(folder: DataFolder, job: str) -> None:
    """Just after a job's end, a live monitor still holds its last second in memory."""
    asked_us, deadline_s = now_us(), time.monotonic() + _WAIT_S
    while folder.is_monitored:
        with folder.reading() as db:
            ended_us = job_totals.job(db, job).ended_us
            written_us = value(db, "SELECT ifnull(max(alive_us), 0) FROM runs")
        if ended_us is None or written_us > min(ended_us, asked_us) + _SETTLED_US:
            return
        if time.monotonic() > deadline_s:
            raise MeltwatchError(f"the monitor has yet to write the end of job {job}; try again")
        time.sleep(0.1)


def _seal(db: Db) -> None:
    """Refuse every change: one label would break the checksums of what may be the only copy."""
    tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    for table in column(db, tables):
        for change in ("INSERT", "UPDATE", "DELETE"):
            db.execute(
                f"CREATE TRIGGER sealed_{table}_{change} BEFORE {change} ON {table} "
                f"BEGIN SELECT RAISE(ABORT, '{SEALED}'); END"
            )


def _copy_models(source: Path, target: Path, models: set[str | None]) -> None:
    for path in (source / MODELS).glob("*"):
        if path.stem in models and not (copy := target / MODELS / path.name).exists():
            with whole_file(copy) as draft:
                shutil.copyfile(path, draft)


def _summary(db: Db, job: str, path: Path, message: str, damaged: int) -> Archived:
    totals = job_totals.job(db, job)
    kept = value(db, "SELECT count(*) FROM frames WHERE job = ?", job)
    verdicts = totals.ok + totals.defect + totals.idle + totals.unknown
    if damaged:
        message += f", without {damaged} damaged frames or seconds of verdicts (check the disk)"
    return Archived(job, str(path), verdicts, kept, message, damaged)


def _remove(folder: DataFolder, table: str, where: str, *values: object) -> None:
    """In small transactions, so that a live monitor can write between them."""
    some = f"SELECT rowid FROM {table} WHERE {where} LIMIT {_REMOVED_AT_ONCE}"
    removed = 1
    while removed:
        with folder.writing() as db:
            removed = db.execute(f"DELETE FROM {table} WHERE rowid IN ({some})", values).rowcount
        with closing(folder.connect()) as db:
            db.executescript(f"PRAGMA incremental_vacuum({_REMOVED_AT_ONCE * 64})")
        folder.give_way()
