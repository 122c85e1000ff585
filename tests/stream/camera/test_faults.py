"""A camera in trouble is a fault with a remedy, and recovers by itself."""

import gc
import subprocess
import sys
import time
from collections import Counter

import pytest

from meltwatch_models.errors import MeltwatchError
from meltwatch_stream.camera import CameraSettings
from meltwatch_stream.camera.connection import Connection
from meltwatch_stream.camera.library import harvesters
from meltwatch_stream.camera.pixels import Layout
from tests.producer.packing import CODES
from tests.stream.camera.watching import VIKY


def test_absent_at_start(replay, watch):
    camera = replay()
    camera.unplug()
    run = watch(camera.cti, gain_db=6)
    assert "no camera was found" in run.take().fault
    assert run.source.capture is None
    camera.plug_in()
    assert run.more_frames().batch.fault is None
    assert run.source.capture.camera["Gain"] == 6


def test_an_absent_serial_names_the_cameras_that_are_there(replay, watch):
    fault = watch(replay().cti, serial="R9").take().fault
    assert "camera R9 was not found (only R1 (meltwatch Replay))" in fault


def test_in_use_by_another_program(replay, watch):
    camera = replay()
    camera.occupy()
    run = watch(camera.cti)
    assert "close any other program" in run.take().fault
    camera.occupy(False)
    assert run.more_frames().batch.fault is None


@pytest.mark.parametrize("has_counter", [True, False])
def test_unplugged_with_frames_waiting_here_and_in_the_producer(replay, watch, has_counter):
    camera = replay(fps=200, has_counter=has_counter)
    run = watch(camera.cti, gain_db=6).more_frames()
    time.sleep(0.03)
    run.take(limit=1)
    time.sleep(0.05)
    unplugged_s = time.monotonic()
    camera.unplug()
    assert "stopped answering" in run.take().fault
    surplus = run.total - camera.sent
    assert 0 <= surplus <= (time.monotonic() - unplugged_s) * 200 + 1
    run.until_fault("no camera was found")
    camera.plug_in()
    assert run.more_frames().to_end().total - camera.sent == surplus
    assert camera["gain_db"] == 6


def test_frames_in_hand_when_the_producer_fails_are_counted(replay, watch, patient, monkeypatch):
    def fail(*_):
        raise RuntimeError("the buffer was revoked")

    camera = replay(fps=200, stop_after=40)
    run = watch(camera.cti, silence_timeout_s=60).more_frames(1)
    time.sleep(0.3)
    monkeypatch.setattr(Layout, "decode", fail)
    assert "the buffer was revoked" in run.take().fault
    assert run.total == camera.sent == 40


def test_a_camera_that_fails_while_opening_is_released(replay, watch, monkeypatch):
    def fail(*_):
        raise RuntimeError("no description")

    camera = replay()
    with monkeypatch.context() as patch:
        patch.setattr("meltwatch_stream.camera.connection.Nodes", fail)
        with pytest.raises(RuntimeError) as kept:  # whose traceback keeps the collector away
            Connection(CameraSettings(producers=[camera.cti]), Counter(), Counter())
    assert "no description" in str(kept.value)
    assert watch(camera.cti).source.fault is None


def test_a_camera_seen_silent_before_it_goes_has_lost_nothing(replay, watch):
    camera = replay()
    run = watch(camera.cti, silence_timeout_s=60).more_frames()
    camera.silence()
    run.take()
    run.for_s(0.3).take()
    camera.unplug()
    assert run.until_fault("stopped answering").total == camera.sent


def test_a_wrong_setting_found_late_is_a_fault(replay, watch):
    camera = replay()
    camera.unplug()
    run = watch(camera.cti, gain_db=99)
    camera.plug_in()
    assert not run.until_fault("allows 0 to 24").seen


def test_silence_is_reported_until_a_frame_comes(replay, watch):
    camera = replay()
    run = watch(camera.cti, silence_timeout_s=0.2).more_frames()
    camera.silence()
    run.until_fault("is silent")
    run.until(lambda: camera["opens"] == 2 or not run.batch.fault)
    assert "is silent" in run.take().fault
    camera.silence(False)
    assert run.more_frames().batch.fault is None
    run.settle(camera)


def test_only_incomplete_buffers(replay, watch):
    camera = replay(fps=1000)
    run = watch(camera.cti).more_frames()
    camera.garble()
    run.until_fault("only incomplete frames")
    camera.garble(False)
    assert run.more_frames().batch.fault is None
    run.settle(camera)
    assert run.lost["incomplete"] >= 3


def test_a_slow_camera_is_not_silent(replay, watch, patient):
    run = watch(replay(fps=0.7).cti).more_frames(1)
    assert not run.faults


def test_a_triggered_camera_may_wait_but_not_vanish(replay, watch, patient):
    camera = replay()
    run = watch(camera.cti, trigger="Line1").for_s(1.2)
    assert (run.total, run.faults, run.source.capture.fps) == (0, set(), None)
    camera.trigger(3)
    assert run.more_frames(3).total == 3
    camera.unplug()
    run.until_fault("stopped answering")
    camera.plug_in()
    run.until(lambda: run.batch.fault is None)
    assert (camera["trigger_mode"], camera["trigger_source"]) == (1, 1)


def test_a_triggered_camera_with_a_timeout(replay, watch):
    run = watch(replay().cti, trigger="Line0", silence_timeout_s=0.1).until_fault("is silent")
    assert "trigger" in run.batch.fault


def test_settings_cannot_change_while_the_camera_is_away(replay, watch):
    camera = replay()
    run = watch(camera.cti, gain_db=1).more_frames()
    camera.unplug()
    for words in "stopped answering", "cannot change":
        with pytest.raises(MeltwatchError, match=words):
            run.source.reconfigure(CameraSettings(producers=[camera.cti], gain_db=2))
    camera.plug_in()
    run.more_frames()
    assert camera["gain_db"] == 1


def test_reconnecting_leaves_nothing_behind(replay, watch, monkeypatch):
    def alive():
        gc.collect()
        kinds = harvesters.Harvester, harvesters.ImageAcquirer
        return sum(type(thing) in kinds for thing in gc.get_objects())

    monkeypatch.setattr("meltwatch_stream.camera.source.RETRY_S", 0)
    camera = replay()
    run = watch(camera.cti).more_frames(1)
    before = alive()
    for _ in range(5):
        camera.unplug()
        run.until_fault("no camera was found")
        camera.plug_in()
        run.more_frames(1)
    assert alive() <= before


def test_an_independent_producer_that_stops_is_started_again(watch):
    run = watch(VIKY, serial="0", buffer_mb=1, silence_timeout_s=0.2).more_frames(2)
    run.source._connection._nodes.find("AcquisitionStop").execute()
    assert run.until_fault("is silent").more_frames(2).batch.fault is None


def test_buffers_that_cannot_be_decoded(replay, watch):
    camera = replay()
    run = watch(camera.cti, silence_timeout_s=0.2).more_frames()
    camera._set(pixel_format=CODES["Mono8s"])
    run.until_fault("without a readable picture")
    assert run.lost["unreadable"] > 0


def test_faults_can_be_switched_under_another_process(replay):
    code = """
import sys
from meltwatch_stream.camera import CameraSettings, CameraSource
source = CameraSource(CameraSettings(producers=sys.argv[1:], silence_timeout_s=60))
for awaited in "frames", "fault", "frames":
    while not getattr(source.take(8, 0.1), awaited):
        pass
    print(awaited, flush=True)
"""
    camera = replay()
    command = [sys.executable, "-c", code, camera.cti]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "frames\n"
            camera.unplug()
            assert child.stdout.readline() == "fault\n"
            camera.plug_in()
            assert child.communicate(timeout=30)[0] == "frames\n"
        finally:
            child.kill()
    assert child.returncode == 0
