import json
import os
import subprocess
import sys

import pytest

from meltwatch_models.errors import InputError
from meltwatch_stream.camera import CameraSettings, CameraSource, list_cameras
from tests.stream.camera.watching import VIKY

VARIABLE = "GENICAM_GENTL64_PATH"
COMMAND = "import typer; from meltwatch.commands.cameras import cameras; typer.run(cameras)"


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)


@pytest.fixture
def broken(tmp_path):
    path = tmp_path / "broken.cti"
    path.write_text("not a library")
    return path


def test_producers_come_from_the_environment(replay, broken, monkeypatch):
    free, busy = replay(), replay()
    busy.occupy()
    places = broken.parent, free.folder, busy.folder, VIKY.parent, free.folder, "/no/such/folder"
    monkeypatch.setenv(VARIABLE, os.pathsep.join(map(str, places)))
    found = list_cameras(CameraSettings())
    assert [bool(producer.problem) for producer in found] == [True, False, False, False]
    cameras = {c.serial: c.available for producer in found for c in producer.cameras}
    assert cameras == {"R1": True, "R2": False, "0": True, "1": True, "2": True}


def test_no_producer(monkeypatch, tmp_path, broken):
    monkeypatch.delenv(VARIABLE, raising=False)
    (tmp_path / "empty").mkdir()
    for producers, message in [
        ([], f"{VARIABLE} is not set. Install"),
        ([tmp_path / "empty"], "there is no .cti file in"),
        ([tmp_path / "gone.cti"], "gone.cti does not exist"),
        ([broken], "no GenTL producer works: .*broken.cti failed"),
    ]:
        with pytest.raises(InputError, match=message):
            CameraSource(CameraSettings(producers=producers))


def test_several_cameras_need_a_serial(replay, watch, broken):
    files = broken, replay().cti, replay().cti
    with pytest.raises(
        InputError, match=r"2 cameras: R1 \(meltwatch Replay\), R2 .*genicam:SERIAL"
    ):
        watch(*files)
    assert watch(*files, serial="R2").more_frames(1).source.camera.serial == "R2"


def test_one_camera_seen_by_two_producers_is_one_camera(replay, watch):
    first, second = replay(), replay()
    second._set(serial=1)
    first.occupy()
    watch(first.cti, second.cti).more_frames(1)
    assert (first["opens"], second["opens"]) == (0, 1)


def test_the_command(replay, broken, tmp_path):
    camera = replay()
    config = tmp_path / "cell.toml"
    config.write_text(f"[camera]\nproducers = ['{camera.cti}']")
    result = python(COMMAND, "--config", config, "--json")
    [producer] = json.loads(result.stdout)["producers"]
    assert (producer["path"], producer["cameras"][0]["serial"]) == (str(camera.cti), "R1")
    assert result.stderr == ""
    text = python(COMMAND, "--producer", camera.cti, "--producer", broken).stdout
    assert "genicam:R1  meltwatch Replay" in text
    assert "failed: " in text


def test_harvesters_leaves_the_process_as_it_was(replay):
    code = """
import signal, sys, warnings
from meltwatch_stream.camera import CameraSettings
from meltwatch_stream.simulator import SimSettings
assert not {"harvesters", "numpy", "cv2"} & set(sys.modules)
import cv2, meltwatch_models.info
before = signal.getsignal(signal.SIGINT), list(warnings.filters)
from meltwatch_stream.camera import CameraSource
source = CameraSource(CameraSettings(producers=sys.argv[1:]))
while not source.take(1, 1).frames:
    pass
print(before == (signal.getsignal(signal.SIGINT), warnings.filters))
"""
    result = python(code, replay().cti)
    assert (result.stdout, result.stderr) == ("True\n", "")
