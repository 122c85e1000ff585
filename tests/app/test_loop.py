"""The whole loop, with real processes and a real broker."""

import json
import random
import time
from functools import partial
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np
import pytest

from meltwatch_stream.files.frame_sets import write_frame
from meltwatch_stream.simulator import SimSettings, SimulatedCell
from meltwatch_stream.store import frames, label_history
from meltwatch_stream.store.folder import DataFolder
from tests.rig.cell import monitoring
from tests.rig.commands import meltwatch
from tests.rig.waiting import until

TAUGHT, UNTAUGHT = 2400, 600


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """A folder of the laser-on frames of three simulated minutes, and what each shows."""
    folder = tmp_path_factory.mktemp("build")
    cell = SimulatedCell(SimSettings(seed=5, width=64, height=64, episodes_per_minute=20, fps=20))
    lit = [index for index in range(4000) if cell.truth(index).laser_on][: TAUGHT + UNTAUGHT]
    for number, index in enumerate(lit):
        write_frame(folder, f"{number:04d}", cell.frame(index))
    (folder / "capture.json").write_text(cell.capture.model_dump_json())
    return folder, [cell.truth(index).label for index in lit]


def test_corrections_over_mqtt_become_a_live_model_that_catches_what_was_missed(
    tmp_path, broker, listener, weak_model, build
):
    source, truth = build
    settings = (
        f"model = '{weak_model}'\nsource = '{source}'\nfps = 500\nloop = 1000\n"
        "recording.sample_s = 1e-6\n"
    )

    def flagged(heard, label):
        alike = [each for each in heard if truth[each["seq"] % len(truth)] == label]
        assert len(alike) > 30
        return np.mean([each["verdict"] == "defect" for each in alike])

    with monitoring(tmp_path, broker, listener, settings):
        weak = listener.wait("frame", where=lambda each: each["seq"] > TAUGHT, timeout_s=90)
        assert flagged(listener["frame"], "stubbing") < 0.4
        corrections = [
            (label, list(seqs)) for label, seqs in groupby(range(TAUGHT), truth.__getitem__)
        ]
        for label, seqs in corrections:
            span = {"run": weak["run"], "first_seq": seqs[0], "last_seq": seqs[-1]}
            listener.send("label", span | {"label": label})
        until(lambda: len(listener["reply"]) == len(corrections), 90)
        assert all(reply["ok"] for reply in listener["reply"])

        done = meltwatch("retrain", "--data-dir", tmp_path / "data", "--promote", "--now", "--json")
        result = json.loads(done.stdout)
        assert result["gate"]["verdict"] == "pass", done.stdout
        first = listener.wait("frame", model=result["challenger"])
        last = listener.wait("frame", where=lambda each: each["seq"] > first["seq"] + len(truth))
        status = listener.wait("status", where=lambda each: each["t_us"] > last["t_us"])
    heard, lost = listener["frame"], status["frames"]["lost"]
    # A starved machine may overrun, which is then counted; the swap itself must leave no gap.
    assert sum(each["seq"] <= last["seq"] for each in heard) + lost["overrun"] > last["seq"]
    old, new = (list(alike) for _, alike in groupby(heard, itemgetter("model")))
    assert new[0]["seq"] == old[-1]["seq"] + 1
    assert all(one["seq"] < later["seq"] for one, later in pairwise(heard))
    unseen = [each for each in new if each["seq"] % len(truth) >= TAUGHT]
    assert flagged(unseen, "stubbing") > 0.8
    assert flagged(unseen, "ok") < 0.03


def first_of_another_run(listener, earlier, count):
    fresh = [each for each in listener["frame"] if each["run"] not in earlier]
    return fresh[:count] if len(fresh) >= count else None


def test_no_acknowledged_label_is_lost_to_a_kill_at_any_moment(
    tmp_path, broker, listener, weak_model
):
    cell = SimulatedCell(SimSettings(width=64, height=64))
    settings = f"model = '{weak_model}'\nsource = 'sim'\nsim = {{ width = 64, height = 64 }}\n"
    chance, asked = random.Random(0), {}
    for _ in range(4):
        earlier = {run for run, _ in asked.values()}
        with monitoring(tmp_path, broker, listener, settings) as monitor:
            fresh = until(partial(first_of_another_run, listener, earlier, 60))
            run, seqs = fresh[0]["run"], [each["seq"] for each in fresh]
            for seq in seqs:
                asked[request := f"{run} {seq}"] = run, seq
                listener.send("label", {"request": request, "run": run, "seq": seq, "label": "x"})
                if seq == seqs[0]:
                    listener.wait("reply", id=request)
            time.sleep(chance.uniform(0, 0.15))  # the moment of the kill, not a wait
            monitor.kill()
        with DataFolder(tmp_path / "data").reading() as db:
            assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
            for reply in listener["reply"]:
                if reply["ok"]:
                    frame = asked[reply["id"]]
                    assert label_history.history(db, frame=frame)
                    assert (frames.read(db, *frame) == cell.frame(frame[1])).all()
    assert sum(reply["ok"] for reply in listener["reply"]) >= 4
