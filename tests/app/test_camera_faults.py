"""A monitor on a GenTL camera that fails, outruns it, or shows nothing useful."""

import json
import re
import signal
import sys
import urllib.error
import urllib.request

import numpy as np
import pytest

from tests.rig.cell import monitoring, sim_frames_of
from tests.rig.listener import Listener
from tests.rig.waiting import until


def health(running):
    url = re.search(r"Metrics: (\S+)/metrics", running.output)[1] + "/health"
    try:
        page = urllib.request.urlopen(url, timeout=10)
    except urllib.error.HTTPError as error:
        page = error
    with page:
        return page.status, json.load(page)["problems"]


def test_each_camera_fault_is_alarmed_and_heals_without_a_restart(
    tmp_path, broker, listener, camera_cell, good_frames
):
    camera, settings = camera_cell(good_frames)
    camera.unplug()
    faults = [
        (lambda: None, camera.plug_in),
        (camera.unplug, camera.plug_in),
        (lambda: camera.silence(True), lambda: camera.silence(False)),
        (lambda: camera.garble(True), lambda: camera.garble(False)),
    ]
    with monitoring(tmp_path, broker, listener, settings) as running:
        ids = []
        for fail, heal in faults:
            fail()
            alarm = listener.wait(
                "alarm", kind="camera", state="raised", where=lambda each: each["id"] not in ids
            )
            ids.append(alarm["id"])
            status = listener.wait(
                "status", state="fault", where=lambda each: each["alarms"]["active"].count(ids[-1])
            )
            assert status["faults"]
            assert health(running)[0] == 503
            heal()
            listener.wait("alarm", id=alarm["id"], state="cleared")
            listener.wait("status", state="monitoring", fresh=True)
        assert health(running) == (200, [])
        assert running.stop() == 0
        counts = listener.wait("status", state="offline")["frames"]
    assert counts["lost"]["incomplete"] > 100
    assert len({each["run"] for each in listener["status"]}) == 1
    assert len(listener["frame"]) == counts["judged"]


def test_dropped_frames_leave_a_gap_and_ids_and_times_reach_the_messages(
    tmp_path, broker, listener, camera_cell, good_frames
):
    camera, settings = camera_cell(good_frames)
    with monitoring(tmp_path, broker, listener, settings):
        listener.wait("frame")
        camera.drop(25)
        listener.wait("status", where=lambda each: each["frames"]["lost"]["dropped"] == 25)
        listener.wait("alarm", kind="loss")
    first, *_, last = frames = listener["frame"]
    assert (
        last["seq"] - first["seq"] == last["camera_id"] - first["camera_id"] >= len(frames) - 1 + 25
    )
    assert last["camera_t_us"] - first["camera_t_us"] == pytest.approx(
        (last["seq"] - first["seq"]) * 5000, abs=100
    )


def test_a_camera_faster_than_the_monitor_loses_frames_in_the_open_and_none_grow_old(
    tmp_path, broker, camera_cell, good_frames
):
    big = np.kron(good_frames[:8], np.ones((8, 8), np.uint16))
    _, settings = camera_cell(big, fps=20_000, more="camera.buffer_mb = 32")
    with (
        Listener(broker.url) as listener,
        monitoring(tmp_path, broker, listener, settings.partition("\n")[2]),
    ):
        status = listener.wait(
            "status", where=lambda each: each["frames"]["lost"]["overrun"] > 20_000
        )
        listener.wait("alarm", kind="loss")
    assert status["frames"]["judged"] > 0
    assert status["latency_ms"] < 2000


def test_darkness_is_idle_until_the_laser_is_said_to_be_on_or_a_job_waits_too_long(
    tmp_path, broker, listener, camera_cell, small_sim
):
    more = "laser.max_idle_s = 1\nlaser.context_stale_s = 1.5"
    _, settings = camera_cell(sim_frames_of(small_sim, "idle", 50), more=more)
    with monitoring(tmp_path, broker, listener, settings):
        listener.wait("status", state="idle")
        listener.send("context", {"laser_on": 1})
        assert "no pool" in listener.wait("status", state="fault")["faults"][0]
        listener.wait("alarm", kind="picture", state="cleared")
        assert listener.wait("status", state="idle", fresh=True)["context"]["stale"]
        listener.send("context", {"job": "J1", "laser_on": False})
        assert listener.wait("alarm", kind="blind")["context"]["job"] == "J1"
        listener.wait("status", state="fault", fresh=True)
    assert {each["verdict"] for each in listener["frame"]} == {"idle", "unknown"}


def test_a_model_of_simulated_frames_judges_no_camera(
    tmp_path, broker, listener, camera_cell, good_frames, sim_model
):
    with monitoring(tmp_path, broker, listener, camera_cell(good_frames)[1], "--model", sim_model):
        assert "simulated" in listener.wait("alarm", kind="model")["hint"]
        listener.wait("status", state="fault")
    assert {each["verdict"] for each in listener["frame"]} == {"unknown"}


STEPPING = """
import signal, time
real, step = time.time_ns, [0]
time.time_ns = lambda: real() + step[0]
time.time = lambda: time.time_ns() / 1e9
signal.signal(signal.SIGUSR1, lambda *_: step.__setitem__(0, step[0] + 3600 * 10**9))
signal.signal(signal.SIGUSR2, lambda *_: step.__setitem__(0, step[0] - 7200 * 10**9))
from meltwatch.cli import main
main()
"""


def test_a_clock_step_loses_no_frame_and_stops_no_alarm(
    tmp_path, broker, listener, camera_cell, episodic_frames
):
    _, settings = camera_cell(episodic_frames, more="laser.context_stale_s = 600")
    with monitoring(
        tmp_path, broker, listener, settings, command=[sys.executable, "-c", STEPPING]
    ) as running:
        start_us = listener.wait("frame")["t_us"]
        for layer, (step, hours) in enumerate([(signal.SIGUSR1, 1), (signal.SIGUSR2, -1)]):
            listener.send("context", {"layer": layer})
            listener.wait("frame", context={"stale": False, "layer": layer})
            running.process.send_signal(step)
            frame = listener.wait(
                "frame",
                where=lambda each, hours=hours: round((each["t_us"] - start_us) / 3.6e9) == hours,
            )
            raised = listener.wait(
                "alarm",
                kind="defect",
                state="raised",
                where=lambda each, frame=frame: each["first_seq"] > frame["seq"],
            )
            listener.wait("alarm", id=raised["id"], state="cleared")
            assert raised["context"] == {"stale": False, "layer": layer}
    assert not any(each["state"] == "fault" for each in listener["status"])
    assert {each["kind"] for each in listener["alarm"]} <= {"defect", "novelty", "loss"}


def test_sigterm_drains_and_exits_0(tmp_path, broker, listener, camera_cell, bad_frames):
    camera, settings = camera_cell(bad_frames, fps=2000)
    with monitoring(tmp_path, broker, listener, settings) as running:
        alarm = listener.wait("alarm", kind="defect")
        assert running.stop() == 0
        last = listener.wait("status", state="offline")
    assert len(listener["frame"]) == last["frames"]["judged"]
    # Only frames that found no buffer at the very end are counted by time, and so less exactly.
    assert last["frames"]["seen"] == pytest.approx(camera.sent, abs=camera["starved"] and 20)
    assert listener.wait("alarm", id=alarm["id"], state="cleared")["last_seq"] > alarm["last_seq"]


@pytest.mark.parametrize(
    ("change", "kind"),
    [("wander = 1", None), ("fouling_per_minute = 0.5", "optics"), ("nozzle = 0.5", "drift")],
)
def test_a_fouling_window_or_a_changed_scene_alarms_and_a_clean_one_does_not(
    tmp_path, broker, listener, sim_model, change, kind
):
    sim = f"sim = {{ seed = 9, width = 64, height = 64, fps = 50, {change} }}"
    settings = (
        f"source = 'sim'\nfps = 'max'\nmodel = '{sim_model}'\nrecording.mode = 'verdicts'\n{sim}"
    )
    with monitoring(tmp_path, broker, listener, settings):
        until(lambda: len(listener["frame"]) > 50 * 120)
        status = listener.wait("status", fresh=True, where=lambda each: each["optics"])
    kinds = {each["kind"] for each in listener["alarm"]} & {"optics", "drift"}
    assert kind in kinds if kind else not kinds
    assert (status["optics"]["brightness"] < 0.8) == (kind == "optics")
