import csv
import json
import re
import shutil
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest

from meltwatch.analysis import analyze_recordings, parts
from meltwatch_models.errors import InputError
from meltwatch_stream.control import Control
from meltwatch_stream.running import open_monitor
from meltwatch_stream.settings import load_settings
from meltwatch_stream.store import frames, job_totals, layer_measures, verdicts
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.queries.coverage import coverage
from meltwatch_training.retraining import retrain
from meltwatch_training.studies import Machines
from tests.rig.cell import sim_frames_of
from tests.rig.commands import meltwatch
from tests.rig.videos import write_video

ODD = [(100, 189), (300, 309)]


@pytest.fixture(scope="module")
def good(small_sim):
    return sim_frames_of(small_sim, "ok", 800)


@pytest.fixture(scope="module")
def weld(good, small_sim):
    """A quarter of it is odd: a long stretch that is too hot, and a short one that drips."""
    frames = good[::2].copy()
    frames[100:190] = np.minimum(frames[100:190] * 1.6, 4095)
    frames[300:310] = sim_frames_of(small_sim, "dripping", 10)
    return frames


def save(path, frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, frames)
    (path.parent / "capture.json").write_text('{"fps": 25, "simulated": true}')
    return path


def spans(analysis):
    return [(each.first_frame, each.last_frame) for _, each in analysis.findings]


def table_sizes(folder):
    with closing(sqlite3.connect(folder / "meltwatch.sqlite")) as db:
        tables = "jobs", "runs", "verdicts", "stretches", "layers", "alarms", "frames"
        return [db.execute(f"SELECT count(*) FROM {each}").fetchone()[0] for each in tables]


def logged(folder, run):
    with DataFolder(folder).reading() as db:
        return list(verdicts.read(db, run, 0, 10**6))


def test_from_unlabelled_recordings_to_the_first_model(tmp_path, weld):
    source, out = save(tmp_path / "may" / "a.npy", weld), tmp_path / "out"
    analysis = analyze_recordings([source.parent], out)
    np.testing.assert_allclose(sorted(spans(analysis)[:2]), ODD, atol=2)
    assert sum(last - first + 1 for first, last in spans(analysis)[2:]) < 25
    (result,), sizes = analysis.recordings, table_sizes(out)

    # A copy in another place is the same recording, and is where frames are fetched from.
    shutil.copytree(source.parent, tmp_path / "moved")
    source.unlink()
    again = analyze_recordings([tmp_path / "moved"], out)
    assert (again.unchanged, again.analysed, table_sizes(out)) == ([result.job], [], sizes)
    assert spans(again) == spans(analysis)

    control = Control(folder := DataFolder(out))
    assert control.label(result.run, 200, 299, "ok").with_pixels == 100
    with folder.reading() as db:
        np.testing.assert_array_equal(frames.read(db, result.run, 251), weld[251])
    control.label(result.run, 0, 95, "ok")
    control.label(result.run, 315, 399, "ok")
    hot = min(result.findings[:2], key=lambda each: each.first_frame)
    assert control.label_alarm(hot.alarm, "overheated").with_pixels >= 88
    assert retrain(folder).outcome == "trained"

    # Judged in another way, the recording is replaced, and its labels stay.
    anew = analyze_recordings([tmp_path / "moved"], out, fps=50)
    assert (anew.analysed, table_sizes(out)[:2]) == ([result.job], [1, 1])
    with folder.reading() as db:
        assert job_totals.job(db, result.job).alarms == len(anew.findings)
        assert coverage(db, result.job, False).outages == []
        assert layer_measures.of_job(db, result.job)["width"][0].frames <= len(weld)
        np.testing.assert_array_equal(frames.read(db, result.run, 251), weld[251])
    shutil.rmtree(tmp_path / "moved")
    gone = control.label(result.run, 190, 199, "ok")
    assert gone.with_pixels < gone.frames


def test_a_reference_finds_the_hot_stretch_and_a_peer_the_restless_recording(tmp_path, good, weld):
    reference = save(tmp_path / "good.npy", good[1::2])
    analysis = analyze_recordings([save(tmp_path / "a.npy", weld)], tmp_path / "r", None, reference)
    flagged = {seq for first, last in spans(analysis) for seq in range(first, last + 1)}
    assert len(flagged & {*range(100, 190), *range(300, 310)}) >= 95
    shifts = np.random.default_rng(0).integers(-6, 7, 100)
    restless = [np.roll(frame, shift, 0) for frame, shift in zip(good, shifts, strict=False)]
    places = [save(tmp_path / "b.npy", good[:100]), save(tmp_path / "c.npy", restless)]
    whole = [(r.job, f) for r, f in analyze_recordings(places, tmp_path / "p").findings if f.peer]
    assert [(job, each.first_frame, each.last_frame) for job, each in whole] == [("c", 0, 99)]


def test_a_slight_change_is_found_if_it_lasts(tmp_path, good):
    frames, larger = good[:600].copy(), cv2.getRotationMatrix2D((32, 32), 0, 1.2)
    frames[200:350] = [cv2.warpAffine(each, larger, (64, 64)) for each in frames[200:350]]
    (_, first), *_ = analyze_recordings([save(tmp_path / "a.npy", frames)], tmp_path / "o").findings
    np.testing.assert_allclose([first.first_frame, first.last_frame], [200, 349], atol=15)
    assert re.search(r"pool .*[345]\d% larger.* than usual", first.reason)


def test_a_hot_stretch_is_found_where_the_pool_cannot_be_measured(tmp_path, good):
    frames = good[:600, :, 30:].copy()  # the border cuts the pool
    frames[200:350] += frames[200:350] // 5
    (_, first), *_ = analyze_recordings([save(tmp_path / "a.npy", frames)], tmp_path / "o").findings
    np.testing.assert_allclose([first.first_frame, first.last_frame], [200, 349], atol=15)
    assert re.fullmatch(r"the picture is (1[6-9]|2[0-4])% brighter than usual", first.reason)


def test_a_model_judges_as_in_the_monitor(tmp_path, broker, weld, sim_model):
    source = save(tmp_path / "a.npy", weld)
    settings = load_settings(
        source=str(source), model=sim_model, data_dir=tmp_path / "cell", broker=broker.url
    )
    with open_monitor(settings) as monitor:
        monitor.run()
    analysis = analyze_recordings([source], tmp_path / "out", settings)
    ours = logged(tmp_path / "out", analysis.recordings[0].run)
    theirs = logged(tmp_path / "cell", monitor.run_id)
    assert [(m.t_us, m.verdict, m.pool) for m in ours] == [
        (m.t_us, m.verdict, m.pool) for m in theirs
    ]
    assert [m.score for m in ours] == pytest.approx([m.score for m in theirs], abs=1e-5)
    with DataFolder(tmp_path / "cell").reading() as db:
        alarms = [each for each in job_totals.list_alarms(db) if each.kind == "defect"]
    assert alarms
    assert {(each.first_seq, each.last_seq) for each in alarms} <= set(spans(analysis))


@pytest.fixture
def in_parts(monkeypatch, sim_model):
    monkeypatch.setattr("meltwatch.analysis.planning.PART_FRAMES", 100)
    monkeypatch.setattr("meltwatch.analysis.planning._LEAST_PART_S", 4)
    return load_settings(model=sim_model)


def test_an_interrupted_analysis_resumes_with_the_parts_that_are_left(
    tmp_path, weld, in_parts, monkeypatch
):
    source, judged = save(tmp_path / "a.npy", weld), []

    def judge(part, tick):
        judged.append(part.first)
        if judged == [0, 100, 200]:
            raise KeyboardInterrupt
        return parts.judge_part(part, tick)

    monkeypatch.setattr("meltwatch.analysis.judging.judge_part", judge)
    with pytest.raises(KeyboardInterrupt):
        analyze_recordings([source], tmp_path / "out", in_parts, machines=Machines(jobs=1))
    analysis = analyze_recordings([source], tmp_path / "out", in_parts, machines=Machines(jobs=1))
    assert judged == [0, 100, 200, 200, 300]
    assert [each.seq for each in logged(tmp_path / "out", analysis.recordings[0].run)] == [
        *range(400)
    ]
    assert not (tmp_path / "out" / "unfinished").exists()


def test_a_cluster_gives_the_findings_of_local_processes(tmp_path, weld, in_parts, monkeypatch):
    distributed = pytest.importorskip("distributed")
    source = save(tmp_path / "a.npy", weld)
    monkeypatch.setattr("meltwatch.analysis.workers.WORTH_PROCESSES_S", 0)
    here = analyze_recordings([source], tmp_path / "here", in_parts, machines=Machines(jobs=2))
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1"}
    with distributed.LocalCluster(n_workers=1, dashboard_address=None, **options) as cluster:
        machines = Machines(cluster=cluster.scheduler_address)
        there = analyze_recordings([source], tmp_path / "there", in_parts, machines=machines)
    assert there.findings == here.findings != []


def test_the_command_reports_bad_files_and_goes_on(tmp_path, weld, sim_model):
    (folder := tmp_path / "in").mkdir()
    save(folder / "=<b>a.npy", weld)
    np.save(folder / "small.npy", weld[:, :32])
    (folder / "junk.mp4").write_bytes(b"junk")
    (folder / "notes.txt").write_text("Tuesday")
    content = write_video(folder / "cut.mkv", weld[:100]).read_bytes()
    (folder / "cut.mkv").write_bytes(content[: len(content) // 2])
    flags = "--model", sim_model, "--out", "out", "--json"
    told = json.loads(meltwatch("analyze", "in", "gone", *flags, cwd=tmp_path, status=1).stdout)
    assert sorted(told["analysed"]) == ["=<b>a", "cut"]
    assert sorted(told["failed"]) == ["gone", "in/junk.mp4", "in/small.npy"]
    assert "trained on 64×64" in told["failed"]["in/small.npy"]
    assert "cut short" in told["warnings"][0]
    with DataFolder(tmp_path / "out").reading() as db:
        assert 45 <= job_totals.job(db, "cut").lost <= 55
    with (tmp_path / "out" / "findings.csv").open() as file:
        first = next(csv.DictReader(file))
    assert (first["recording"], first["rank"], first["job"]) == ("in/=<b>a.npy", "1", "'=<b>a")
    page = (tmp_path / "out" / "index.html").read_text("utf-8")
    assert "=&lt;b&gt;a" in page
    assert "=<b>a" not in page
    assert len(list((tmp_path / "out" / "reports").glob("*.html"))) == 2


def test_nothing_is_made_without_a_recording(tmp_path):
    with pytest.raises(InputError, match="holds no videos, stacks or folders of frames"):
        analyze_recordings([tmp_path], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_no_file_of_the_user_is_overwritten(tmp_path, good):
    source = save(tmp_path / "in" / "a.npy", good[:5])
    with pytest.raises(InputError, match="holds the recordings"):
        analyze_recordings([source.parent], source.parent)
    (tmp_path / "index.html").touch()
    with pytest.raises(InputError, match="would be overwritten"):
        analyze_recordings([source], tmp_path)


def test_most_top_findings_on_the_ded_wall_hold_a_pore(tmp_path, real_data):
    analysis = analyze_recordings([real_data / "ded-porosity"], tmp_path)
    with (real_data / "ded-porosity" / "labels.csv").open() as file:
        is_pore = [row["label"] != "good" for row in csv.DictReader(file)]
    assert sum(any(is_pore[first : last + 1]) for first, last in spans(analysis)[:10]) >= 7
    assert sum(last - first + 1 for first, last in spans(analysis)[:10]) < 60
    with DataFolder(tmp_path).reading() as db:
        assert job_totals.job(db, "ded-porosity").layers == 30
