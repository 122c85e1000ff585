import json
import resource
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import sampled_from

from meltwatch_stream.control import Control
from meltwatch_stream.simulator import SimSettings, SimulatedCell
from meltwatch_stream.store import alarms, frames, runs, verdicts
from meltwatch_stream.store.folder import DataFolder, get_state
from meltwatch_stream.store.frames import Packed
from meltwatch_stream.store.job_totals import list_alarms
from tests.rig.cell import monitoring
from tests.rig.commands import meltwatch

SIM = SimSettings(seed=3, width=64, height=64, episodes_per_minute=20, severity=(0.8, 1))


@pytest.fixture
def sim_cell(sim_model):
    return (
        f"source = 'sim'\nmodel = '{sim_model}'\n"
        "sim = { seed = 3, width = 64, height = 64, episodes_per_minute = 20, "
        "severity = [0.8, 1] }\n"
    )


def record(tmp_path, broker, listener, settings, count, *flags):
    """Monitor for at least `count` frames; return the last status and the frames published."""
    with monitoring(tmp_path, broker, listener, settings, *flags) as running:
        run = listener.wait("frame", fresh=True, where=lambda each: each["seq"] >= count)["run"]
        assert running.stop() == 0
        last = listener.wait("status", state="offline", run=run)
    return last, [each for each in listener["frame"] if each["run"] == run]


@given(
    arrays(sampled_from([np.uint8, np.uint16, np.float32]), array_shapes(min_dims=2, max_dims=2))
)
def test_pixels_are_stored_without_loss(frame):
    np.testing.assert_array_equal(Packed.of(frame.T).unpack(), frame.T, strict=True)


def test_by_default_every_verdict_and_the_chosen_frames_are_kept(
    tmp_path, broker, listener, sim_cell
):
    last, published = record(
        tmp_path, broker, listener, sim_cell + "recording.sample_s = 0.2", 1500
    )
    cell, run = SimulatedCell(SIM), last["run"]
    with DataFolder(tmp_path / "data").reading() as db:
        logged = list(verdicts.read(db, run, 0, 10**9))
        kept = {row["seq"]: row for row in db.execute("SELECT * FROM frames")}
        alarm = next(each for each in reversed(list_alarms(db, 99)) if each.kind == "defect")
        for seq in list(kept)[::20]:
            np.testing.assert_array_equal(frames.read(db, run, seq), cell.frame(seq))
        totals = [
            tuple(
                db.execute(
                    f"SELECT sum(ok), sum(defect), sum(idle), sum(lost) FROM {table}"
                ).fetchone()
            )
            for table in ("layers", "stretches")
        ]
        scored = db.execute("SELECT sum(frames) FROM scores").fetchone()[0]
    assert [(each.seq, each.score, each.context.x_mm) for each in logged] == [
        (each["seq"], each["score"], each["context"]["x_mm"]) for each in published
    ]
    counts = last["frames"]["verdicts"]
    assert (
        totals
        == [(counts["ok"], counts["defect"], counts["idle"], sum(last["frames"]["lost"].values()))]
        * 2
    )
    assert scored == counts["ok"] + counts["defect"]
    seen = {each.seq for each in logged}
    assert seen & set(range(alarm.first_seq - 45, alarm.last_seq + 45)) <= set(kept)
    assert {"clip", "trace", "flagged", "random"} <= {row["reason"] for row in kept.values()}
    assert "ok" in {row["verdict"] for row in kept.values() if row["reason"] == "random"}
    first_track = sorted(
        row["x_mm"]
        for row in kept.values()
        if (row["layer"], row["track"]) == (1, 1) and row["x_mm"] is not None
    )
    assert np.median(np.diff(np.unique(first_track))) < 0.7
    assert len(kept) < 0.7 * len(logged)


def test_a_full_recording_replays_to_the_same_verdicts(
    tmp_path, broker, listener, sim_cell, sim_model
):
    last, published = record(
        tmp_path, broker, listener, sim_cell, 3000, "--record", "all", "--fps", "max"
    )
    assert not any(last["recording"]["dropped"].values())
    flags = [
        "--source",
        tmp_path / "data" / last["run"],
        "--model",
        sim_model,
        "--broker",
        broker.url,
        "--cell",
        "c1",
    ]
    run = json.loads(meltwatch("run", *flags, "--json", cwd=tmp_path).stdout)["run"]
    listener.wait("status", state="offline", run=run)
    replayed = [each for each in listener["frame"] if each["run"] == run]
    fields = ("seq", "verdict", "score", "class", "pool")
    assert [[each.get(name) for name in fields] for each in replayed] == [
        [each.get(name) for name in fields] for each in published
    ]


def test_the_quota_evicts_the_least_valuable_and_never_a_labelled_frame(
    tmp_path, mosquitto, listener, sim_cell
):
    """On a busy machine, the embedded broker does not take 1,000 frames a second."""
    settings = sim_cell + "recording = { mode = 'all', quota_gb = 0.004 }\nfps = 1000"
    first, _ = record(tmp_path, mosquitto, listener, settings, 50)
    folder = DataFolder(tmp_path / "data")
    assert Control(folder).label(first["run"], 10, 29, "ok").with_pixels == 20
    last, published = record(tmp_path, mosquitto, listener, settings, 3000)
    with folder.reading() as db:
        assert (
            get_state(db, "pixel_bytes")
            == db.execute("SELECT sum(length(planes)) FROM pixels").fetchone()[0]
            <= 4e6
        )
        assert db.execute("SELECT count(*) FROM frames WHERE label_id").fetchone()[0] == 20
        oldest = dict(
            db.execute(
                "SELECT reason, min(seq) FROM frames WHERE run = ? GROUP BY 1", (last["run"],)
            )
        )
        assert len(list(verdicts.read(db, last["run"], 0, 10**9))) == len(published)
    assert oldest["trace"] < oldest.get("all", oldest.get("clip"))


def test_without_room_recordings_are_counted_as_dropped_and_flags_go_on(
    tmp_path, broker, listener, sim_cell
):
    last, published = record(
        tmp_path, broker, listener, sim_cell + "recording.quota_gb = 1e-9", 300
    )
    assert last["recording"]["kept"] == 0 < last["recording"]["dropped"]["trace"]
    assert "no room" in last["recording"]["problem"]
    assert len(published) == last["frames"]["judged"]


def test_a_stalled_disk_delays_no_flag_or_alarm_and_is_caught_up_with(
    tmp_path, broker, listener, sim_cell
):
    with monitoring(tmp_path, broker, listener, sim_cell) as running:
        listener.wait("frame")
        with closing(DataFolder(tmp_path / "data").connect()) as db:
            db.execute("BEGIN IMMEDIATE")
            alarm = listener.wait("alarm", kind="defect", state="raised", fresh=True)
            listener.wait("status", state="monitoring", fresh=True)
        assert running.stop() == 0
        last = listener.wait("status", state="offline")
    with DataFolder(tmp_path / "data").reading() as db:
        assert alarms.get(db, alarm["id"]).state == "cleared"
        assert len(list(verdicts.read(db, last["run"], 0, 10**9))) == last["frames"]["judged"]


def limit_files(size_bytes, pid=0):
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size_bytes, resource.RLIM_INFINITY))


def test_on_a_full_disk_flags_go_on_losses_are_counted_and_a_restart_works(
    tmp_path, broker, listener, sim_cell
):
    with monitoring(tmp_path, broker, listener, sim_cell) as running:
        listener.wait("frame")
        limit_files(20_000, running.process.pid)
        status = listener.wait(
            "status",
            where=lambda each: (
                each["recording"]["problem"] and any(each["recording"]["dropped"].values())
            ),
        )
        listener.wait("alarm", kind="storage")
        listener.wait("alarm", kind="defect", fresh=True)
        assert running.stop() == 1
        last = listener.wait("status", state="offline")
        lost = last["recording"]["dropped"]
        assert f"{lost['verdicts']} verdicts, {lost['alarms']} alarm" in running.output
    assert status["state"] == "monitoring"
    revisions = {(each["id"], each["revision"]) for each in listener["alarm"]}

    full = {"preexec_fn": lambda: limit_files(20_000)}
    with monitoring(tmp_path, broker, listener, sim_cell, **full) as running:
        listener.wait("frame", fresh=True, verdict="ok")
        listener.wait("status", fresh=True, where=lambda each: each["recording"]["problem"])
        limit_files(resource.RLIM_INFINITY, running.process.pid)
        assert running.stop() == 0
        again = listener.wait(
            "status", state="offline", where=lambda each: each["run"] != last["run"]
        )
    with DataFolder(tmp_path / "data").reading() as db:
        logged = [len(list(verdicts.read(db, each["run"], 0, 10**9))) for each in (last, again)]
        assert logged == [last["frames"]["judged"] - lost["verdicts"], again["frames"]["judged"]]
        assert 0 < lost["alarms"] <= len(revisions)
        assert runs.last_seq(db, again["run"]) == again["frames"]["seen"] - 1
        assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
