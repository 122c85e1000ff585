import hashlib
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_stream.clock import now_us
from meltwatch_stream.control import Control
from meltwatch_stream.files.frame_sets import whole_folder
from meltwatch_stream.store import frames, job_totals, label_history, runs, verdicts
from meltwatch_stream.store.archive import archive_job, restore_job, verify_archive
from meltwatch_stream.store.folder import DATABASE, DataFolder, get_state
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.labelling.labels import Label
from tests.rig.recorded import ANNA, record


@pytest.fixture
def cell(tmp_path, weak_model):
    cell = record(tmp_path / "data", weak_model, seconds=20)
    record(cell.folder.path, seconds=2, run="r2", job="other").control.label("r2", 0, 9, "ok")
    cell.control.label("r1", 8, 10, "stubbing")
    cell.control.undo_label(cell.control.label("r1", 0, 40, "ok").number)
    return cell


def contents(folder):
    """All that a user can ask about the job."""
    with folder.reading() as db:
        kept = db.execute(
            "SELECT seq, reason, label FROM frames f LEFT JOIN labels l ON l.id = label_id "
            "WHERE job = 'wall' ORDER BY seq"
        ).fetchall()
        return {
            "totals": (job_totals.job(db, "wall"), job_totals.layers(db, "wall")),
            "verdicts": list(verdicts.read(db, "r1", 0, 10**6)),
            "frames": [(*row, frames.read(db, "r1", row[0]).tobytes()) for row in kept],
            "history": [
                (s.t_us, s.who, s.undone_us) for s in label_history.history(db, 9, ("r1", 9))
            ],
            "models": folder.registry.ids(),
        }


def test_totals_are_those_of_the_verdicts(cell):
    totals, layers = contents(cell.folder)["totals"]
    for verdict in ("ok", "defect", "idle"):
        count = sum(each.verdict == verdict for each in cell.messages)
        assert getattr(totals, verdict) == sum(getattr(each, verdict) for each in layers) == count
    assert (totals.layers, totals.ended_us - totals.started_us) == (2, 20 * 10**6)
    assert (layers[0].width_mean, layers[0].width_sd) == pytest.approx((2.5, 0.5), abs=0.02)


def test_a_job_comes_back_whole_in_a_new_folder_however_often_it_is_restored(cell, tmp_path):
    done = archive_job(cell.folder, "wall", tmp_path / "ärchiv #1")
    assert (done.verdicts, done.frames) == (400, 300)
    for line in (tmp_path / "ärchiv #1" / "SHA256SUMS").read_text().splitlines():
        digest, name = line.split("  ")
        assert hashlib.sha256((tmp_path / "ärchiv #1" / name).read_bytes()).hexdigest() == digest
    for _ in range(2):
        restore_job(tmp_path / "ärchiv #1", tmp_path / "new")
        assert contents(DataFolder(tmp_path / "new")) == contents(cell.folder)
    with DataFolder(tmp_path / "new").reading() as db:
        assert [each.name for each in job_totals.list_jobs(db)] == ["wall"]
    # It is a data folder itself, and looking at it does not spoil it.
    assert contents(DataFolder(tmp_path / "ärchiv #1")) == contents(cell.folder)
    assert len(verify_archive(tmp_path / "ärchiv #1")) == 2


def test_removing_frees_all_but_labelled_frames_and_restoring_undoes_it(cell, tmp_path):
    before, size = contents(cell.folder), (cell.folder.path / "meltwatch.sqlite").stat().st_size
    archive_job(cell.folder, "wall", tmp_path / "archive", remove=True)
    after = contents(cell.folder)
    assert [row[0] for row in after["frames"]] == [8, 9, 10]
    assert (after["verdicts"], after["totals"][1]) == ([], before["totals"][1])
    assert (cell.folder.path / "meltwatch.sqlite").stat().st_size < size / 2
    with pytest.raises(InputError, match="was moved to"):
        archive_job(cell.folder, "wall", tmp_path / "hollow")
    restore_job(tmp_path / "archive", cell.folder.path)
    assert contents(cell.folder) == before
    with cell.folder.reading() as db:
        assert (
            get_state(db, "pixel_bytes")
            == db.execute("SELECT sum(bytes) FROM frames").fetchone()[0]
        )
        assert len(list(verdicts.read(db, "r2", 0, 99))) == 40


def test_a_removed_jobs_frames_can_be_labelled_anew_and_keep_their_mistakes(cell, tmp_path):
    def mistakes():
        with cell.folder.reading() as db:
            return label_history.misclassifications(db)

    flagged = next(each.seq for each in cell.messages if each.defect and each.seq % 4 == 1)
    cell.control.label("r1", flagged, flagged, "ok")
    before = mistakes()
    archive_job(cell.folder, "wall", tmp_path / "archive", remove=True)
    assert mistakes() == before != []
    assert cell.control.label("r1", 9, 9, "crack").with_pixels == 1


def test_an_archive_refuses_changes_and_so_stays_restorable(cell, tmp_path):
    archive_job(cell.folder, "wall", tmp_path / "archive")
    with pytest.raises(MeltwatchError, match="it is an archive"):
        Control(DataFolder(tmp_path / "archive")).label("r1", 9, 9, "crack")
    restore_job(tmp_path / "archive", tmp_path / "new")
    assert Control(DataFolder(tmp_path / "new")).label("r1", 9, 9, "crack").with_pixels == 1


def test_a_job_that_just_ended_is_archived_once_the_monitor_has_written_it(
    cell, tmp_path, monkeypatch
):
    def monitor_writes(_):
        with cell.folder.writing() as db:
            frames.add(db, cell.messages[3], "trace", frames.Packed.of(cell.cell.frame(3)))
            runs.mark_alive(db, "r1", now_us() + 10**7)

    with cell.folder.writing() as db:
        db.execute("UPDATE runs SET alive_us = 0")
    monkeypatch.setattr(time, "sleep", monitor_writes)
    with cell.folder.monitoring():
        assert archive_job(cell.folder, "wall", tmp_path / "archive").frames == 301


def test_a_damaged_archive_is_refused_before_anything_is_written(cell, tmp_path):
    archive_job(cell.folder, "wall", tmp_path / "archive")
    content = bytearray((tmp_path / "archive" / "meltwatch.sqlite").read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "archive" / "meltwatch.sqlite").write_bytes(content)
    with pytest.raises(InputError, match="does not match its checksum"):
        restore_job(tmp_path / "archive", tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_an_open_job_a_used_folder_and_a_namesake_are_refused(cell, tmp_path):
    archive_job(cell.folder, "other", tmp_path / "archive")
    with pytest.raises(InputError, match="already there"):
        archive_job(cell.folder, "wall", tmp_path / "archive")
    cell.control.start_job("wall", resume=True)
    with pytest.raises(InputError, match="still open"):
        archive_job(cell.folder, "wall", tmp_path / "early")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["archive", "data"]
    namesake = record(tmp_path / "elsewhere", seconds=1, run="r9", job="other")
    with pytest.raises(InputError, match="another job named"):
        restore_job(tmp_path / "archive", namesake.folder.path)


def test_an_archive_opens_under_the_name_that_it_has_on_a_windows_share(
    cell, tmp_path, monkeypatch
):
    """Here that name is a plain file's, which shows that SQLite is given it unchanged."""
    archive_job(cell.folder, "wall", tmp_path / "archive")
    on_share = rf"\\nas\builds 100%\{DATABASE}"
    monkeypatch.chdir(tmp_path)
    shutil.copy(tmp_path / "archive" / DATABASE, on_share)
    monkeypatch.setattr(Path, "resolve", lambda path: Path(on_share))
    with DataFolder(tmp_path / "archive").reading() as db:
        assert job_totals.job(db, "wall").layers == 2
        assert db.execute("PRAGMA database_list").fetchone()["file"].endswith(on_share)


def test_removing_frees_the_trace_of_an_inspected_region(cell, tmp_path):
    labels.add_many(cell.folder, ANNA, "inspection", "CT", [Label("r1", 0, 399, "ok")])
    archive_job(cell.folder, "wall", tmp_path / "archive", remove=True)
    kept = {row[1:3] for row in contents(cell.folder)["frames"]}
    assert kept == {("random", "ok"), ("random", "stubbing"), ("trace", "stubbing")}


def test_an_archive_whose_target_stalls_holds_no_reading_of_the_folder(cell, tmp_path, monkeypatch):
    writing, checked = DataFolder.writing, []

    def stalled(folder):
        with closing(sqlite3.connect(cell.folder.path / "meltwatch.sqlite", 0)) as db:
            db.executescript("UPDATE runs SET alive_us = alive_us + 1")
            checked.append(db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])
        return writing(folder)

    monkeypatch.setattr(DataFolder, "writing", stalled)
    archive_job(cell.folder, "wall", tmp_path / "archive")
    assert len(checked) > 4
    assert not any(checked)


def test_a_killed_archives_draft_is_removed_and_a_running_ones_is_not(cell, tmp_path):
    (tmp_path / "out/.old.x1.part/draft").mkdir(parents=True)
    with whole_folder(tmp_path / "out/running"):
        archive_job(cell.folder, "wall", tmp_path / "out/wall")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["running", "wall"]


@pytest.mark.parametrize("at", [0, 2000])
def test_damaged_pixels_are_named_and_not_archived(cell, tmp_path, at):
    with cell.folder.writing() as db, db.blobopen("pixels", "planes", 1) as blob:
        blob[at] ^= 1
    with cell.folder.reading() as db, pytest.raises(MeltwatchError, match="frame 0 of run r1 are"):
        frames.read(db, "r1", 0)
    done = archive_job(cell.folder, "wall", tmp_path / "archive")
    assert (done.frames, done.damaged) == (299, 1)


def test_a_network_drive_takes_archives_but_no_data_folder(cell, tmp_path, monkeypatch):
    share = SimpleNamespace(mountpoint=str(tmp_path / "share"), fstype="cifs")
    monkeypatch.setattr("psutil.disk_partitions", lambda **_: [share])
    with pytest.raises(InputError, match="on a network drive"):
        DataFolder(tmp_path / "share/data", create=True)
    archive_job(cell.folder, "wall", tmp_path / "share/wall")
    assert restore_job(tmp_path / "share/wall", tmp_path / "new").frames == 300
