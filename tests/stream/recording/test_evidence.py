"""What lasts when room runs out."""

import threading
from contextlib import closing, nullcontext

import numpy as np
import pytest

from benchmarks.month import Shop, month
from meltwatch_stream.control import Control
from meltwatch_stream.doctor import _Doctor
from meltwatch_stream.recording import pixel_queue, recorder
from meltwatch_stream.settings import load_settings
from meltwatch_stream.sources.recording import RecordingReader
from meltwatch_stream.store import frames, verdicts
from meltwatch_stream.store.folder import DataFolder, get_state
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.labelling.labelled import labelled_frames
from meltwatch_stream.store.labelling.labels import Label
from meltwatch_stream.store.retention.cropping import crop_to_pool
from tests.rig.recorded import ANNA, record
from tests.rig.waiting import until


def test_a_month_of_jobs_stays_within_its_quota_with_its_evidence(tmp_path):
    shop = Shop(tmp_path / "data", 4, 96, quota_gb=0.007)
    assert [text for kept, text in month(shop) if not kept] == []
    assert any(each.evicted.get("cropped") for each in shop.reports)


def test_inspected_jobs_leave_room_for_the_next_and_each_keeps_some_frames(tmp_path):
    shop = Shop(tmp_path / "data", 4, 96, quota_gb=0.004)
    for day in range(5):
        shop.build(day)
        shop.inspect(day)
    assert not any(each.problem or any(each.dropped.values()) for each in shop.reports)
    protected = [[e for e in shop.kept(day).values() if not e["surplus"]] for day in range(4)]
    assert min(map(len, protected)) >= 5
    assert sum(row["bytes"] for rows in protected for row in rows) < 0.004e9 / 3


def test_cropped_frames_keep_size_and_pool_and_neither_train_nor_replay(tmp_path):
    shop = Shop(tmp_path / "data", 4, 96, quota_gb=0.0016)
    for day in range(2):
        shop.build(day)
    cropped = {seq for seq, row in shop.kept(0).items() if row["cropped"]}
    Control(shop.folder).label(shop.run_of(0), 0, 0, "ok")
    assert "1 of the findings have frames that were cropped" in shop.inspect(0).warnings[0]
    with shop.folder.reading() as db:
        frame, whole = frames.read(db, shop.run_of(0), 20), shop.film[20 % 16]
        training = list(labelled_frames(db, "default"))
        stored = db.execute("SELECT sum(length(planes)) FROM pixels").fetchone()[0]
        assert get_state(db, "pixel_bytes") == stored
    pool = whole > whole.max() / 2
    assert (frame.shape, frame.dtype) == (whole.shape, whole.dtype)
    assert (frame[pool] == whole[pool]).all()
    assert (frame != whole).any()
    assert {each.label for each in training} == {"ok"}
    assert not cropped & {each.seq for each in training}
    with closing(RecordingReader(shop.folder.path / shop.run_of(0))) as reader:
        assert reader.length == len(shop.kept(0)) - len(cropped)


@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("size", [(1, 1), (7, 30), (201, 200)])
def test_a_frame_without_a_pool_is_not_changed_by_cropping(kind, size):
    frame = np.full(size, 7, kind)
    np.testing.assert_array_equal(crop_to_pool(frame), frame, strict=True)


def test_a_horizon_that_falls_short_is_reported_by_the_monitor_and_the_doctor(tmp_path):
    shop = Shop(tmp_path / "data", 4, 96, quota_gb=0.0006)
    for day in range(3):
        shop.build(day)
    assert shop.reports[-1].horizon_days <= 2
    assert "evidence lasts only" in shop.reports[-1].problem
    recording = {"keep_days": 3e4, "quota_gb": 0.0006}  # these jobs ran years ago
    settings = load_settings(source="sim", data_dir=shop.folder.path, recording=recording)
    outcome, text = _Doctor(settings).disk()
    assert (outcome, "evidence reaches back only" in text) == ("failed", True)


def test_verdicts_outside_any_job_go_after_keep_days_unless_labelled(tmp_path):
    shop = Shop(tmp_path / "data", 1, 32)
    for day, in_job in enumerate([False, True, False, False]):
        shop.build(day, in_job)
    Control(shop.folder).label(shop.run_of(2), 0, 99, "ok")
    shop.build(17, in_job=False)
    shop.build(18)
    with shop.folder.reading() as db:
        logged = [len([*verdicts.read(db, shop.run_of(day), 0, 99)]) for day in (0, 1, 2, 3, 17)]
        assert db.execute("SELECT count(DISTINCT run) FROM stretches").fetchone()[0] == 4
    assert logged == [0, 100, 100, 0, 100]
    assert Control(shop.folder).label(shop.run_of(0), 5, 5, "ok").with_pixels == 1


def test_a_reading_that_never_ends_stops_pixels_aloud_and_not_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(pixel_queue, "_JOURNAL_BYTES", (10**6, 10**6))
    monkeypatch.setattr("meltwatch_stream.store.folder._JOURNAL_BYTES", 10**5)
    shop = Shop(tmp_path / "data", 4, 96, quota_gb=0.01)
    with shop.folder.reading() as db:
        get_state(db, "anything")
        for day in range(4):
            shop.build(day)
        assert shop.folder.journal_bytes < 2.5 * 10**6
    assert "keeps reading the data folder" in shop.reports[-1].problem


def test_a_frozen_disk_is_a_problem_within_seconds(tmp_path, monkeypatch):
    shop, thawed = Shop(tmp_path / "data", 1, 32), threading.Event()
    monkeypatch.setattr(recorder, "_FROZEN_S", 0.2)
    monkeypatch.setattr("meltwatch_stream.recording.verdict_log._SEGMENT_S", 0)
    monkeypatch.setattr("meltwatch_stream.store.runs.mark_alive", lambda *_: thawed.wait(30))
    with closing(recorder.Recorder(shop.settings, shop.folder, "r1", False)) as recording:
        recording.start()
        assert "has taken no write" in until(lambda: recording.report().problem)
        thawed.set()
        until(lambda: not recording.report().problem)


@pytest.mark.parametrize("killed_at", [1, 3, 5, None])
def test_a_large_import_lets_others_write_and_a_kill_leaves_all_or_none(
    tmp_path, monkeypatch, killed_at
):
    class KilledError(Exception):
        pass

    def give_way(folder):
        with folder.writing():
            turns.append(len(cell.labels()))
        if len(turns) == killed_at:
            raise KilledError

    cell, turns = record(tmp_path, seconds=5), []
    found = [Label("r1", seq, seq + 1, "pore", seq) for seq in range(10, 100, 4)]
    monkeypatch.setattr(labels, "AT_ONCE", 10)
    monkeypatch.setattr(DataFolder, "give_way", give_way)
    with pytest.raises(KilledError) if killed_at else nullcontext():
        labels.add_many(cell.folder, ANNA, "inspection", "CT", [Label("r1", 0, 99, "ok"), *found])
    labels.settle(cell.folder)
    kept = [seq for seq in range(100) if seq % 4 != 3]
    whole = {seq: "pore" if seq >= 10 and seq % 4 == 2 else "ok" for seq in kept}
    assert cell.labels() == ({} if killed_at == 1 else whole)
    assert np.diff([0, *turns, len(cell.labels())]).max() <= 11
