"""`init`, `doctor` and `bench`."""

import json
import re

from meltwatch_stream.ports import free_port
from tests.rig.commands import meltwatch


def findings(*flags, **keywords):
    printed = json.loads(meltwatch("doctor", "--json", *flags, **keywords).stdout)
    return {each["check"]: (each["outcome"], each["text"]) for each in printed}


def test_a_sound_cell_passes_and_the_data_folder_is_left_alone(
    tmp_path, broker, listener, camera_cell, good_frames
):
    (tmp_path / "cell.toml").write_text(camera_cell(good_frames)[1])
    found = findings("--config", "cell.toml", "--broker", broker.url, "--cell", "c1", cwd=tmp_path)
    assert [found[check][0] for check in ("camera", "model", "broker", "disk", "rate")] == [
        "ok"
    ] * 5
    assert "64×64 uint16 at 200 frames/s" in found["camera"][1]
    assert re.search(r"[\d.]+ laser-on hours fit", found["disk"][1])
    assert not (tmp_path / "meltwatch-data").exists()
    assert listener["frame"] == []


def test_every_failure_is_reported_not_just_the_first(tmp_path):
    meltwatch("init", cwd=tmp_path)
    assert "exists already" in meltwatch("init", cwd=tmp_path, status=2).stderr
    flags = [
        "--config",
        "cell.toml",
        "--model",
        "gone.onnx",
        "--broker",
        f"127.0.0.1:{free_port()}",
    ]
    found = findings(*flags, cwd=tmp_path, status=1, env={"GENICAM_GENTL64_PATH": ""})
    assert [check for check, (outcome, _) in found.items() if outcome == "failed"] == [
        "camera",
        "model",
        "broker",
    ]


def test_bench_measures_with_nothing_given():
    result = json.loads(meltwatch("bench", "--duration", 0.5, "--fps", 100, "--json").stdout)
    assert result["unpaced"]["fps"] > result["paced"]["fps"] > 0
    assert result["unpaced"]["stage_share"]["infer"] > 0
