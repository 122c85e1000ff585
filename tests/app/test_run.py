"""`run`, `score` and `watch` on replays."""

import csv
import json
import re
import subprocess
import sys
import urllib.request

import numpy as np
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from meltwatch_stream.mqtt.embedded import embedded_broker
from meltwatch_stream.ports import free_port
from tests.rig.cell import monitoring, validator
from tests.rig.commands import Running, meltwatch
from tests.rig.listener import Listener
from tests.rig.waiting import until


def replay_matches_score(tmp_path, url, frames, model):
    meltwatch("score", model, frames, "--out", tmp_path / "scores.csv")
    with (tmp_path / "scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    with Listener(url) as listener:
        flags = [
            "--source",
            frames,
            "--model",
            model,
            "--broker",
            url,
            "--cell",
            "c1",
            "--fps",
            "max",
        ]
        meltwatch("run", *flags, cwd=tmp_path)
        last = listener.wait("status", state="offline")
        heard = until(lambda: len(listener["frame"]) >= len(rows) and listener["frame"])
    assert [message["seq"] for message in heard] == [int(row["frame"]) for row in rows]
    assert [message["score"] for message in heard] == pytest.approx(
        [float(row["score"]) for row in rows], abs=1e-5
    )
    assert [message["verdict"] for message in heard] == [row["verdict"] for row in rows]
    assert (last["frames"]["judged"], last["frames"]["unpublished"]) == (len(rows), 0)
    validator("frame").validate(heard[0])
    return heard


@pytest.fixture(params=["embedded", "mosquitto"])
def any_broker(request):
    if request.param == "mosquitto":
        yield request.getfixturevalue("mosquitto").url
    else:
        with embedded_broker(0) as url:
            yield url


def test_a_replay_publishes_what_score_writes(tmp_path, any_broker, sim_frames, sim_model):
    heard = replay_matches_score(tmp_path, any_broker, sim_frames / "frames", sim_model)
    assert {message["class"] for message in heard} == {None, "stubbing", "dripping"}


def test_all_786_ded_frames_get_their_verdict(tmp_path, broker, real_data):
    data, model = real_data / "ded-porosity", tmp_path / "ded.onnx"
    meltwatch("train", data, "--model", "polar-forest", "--out", model)
    assert len(replay_matches_score(tmp_path, broker.url, data / "frames", model)) == 786


def test_frames_can_go_at_qos_1(tmp_path, broker, listener, sim_frames):
    with monitoring(
        tmp_path, broker, listener, "mqtt.frame_qos = 1", "--source", sim_frames
    ) as running:
        assert running.process.wait(60) == 0
        listener.wait("frame", seq=689)
    assert [(each["seq"], each["verdict"]) for each in listener["frame"]] == [
        (seq, "unknown") for seq in range(690)
    ]


SLOW_MODEL = """
import time
from meltwatch_models.model import Model
infer = Model.infer
Model.infer = lambda self, images: time.sleep(0.6 if len(images) < 3 else 0) or infer(self, images)
from meltwatch.cli import main
main()
"""


def test_a_slow_model_costs_no_flag(tmp_path, broker, listener, sim_model, good_frames):
    np.save(tmp_path / "frames.npy", good_frames[:4])
    settings = f"source = 'frames.npy'\nmodel = '{sim_model}'"
    with monitoring(
        tmp_path, broker, listener, settings, command=[sys.executable, "-c", SLOW_MODEL]
    ) as running:
        assert running.process.wait(60) == 0
        assert listener.wait("status", state="offline")["frames"]["unpublished"] == 0
    assert len(listener["frame"]) == 4


def test_with_no_broker_named_one_is_started_watched_and_gone_after_a_kill(tmp_path, sim_model):
    env = {"MELTWATCH_SIM__WIDTH": "64", "MELTWATCH_SIM__HEIGHT": "64"}
    with Running("run", "--source", "sim", "--model", sim_model, cwd=tmp_path, env=env) as running:
        url, metrics = until(
            lambda: re.search(r"(?s)Embedded broker: (\S+).*Metrics: (\S+)", running.output)
        ).groups()
        with Running("watch", "--broker", url) as watch:
            until(lambda: "alarm raised: defect" in watch.output)
            with urllib.request.urlopen(metrics, timeout=10) as page:
                families = {
                    each.name: each for each in text_string_to_metric_families(page.read().decode())
                }
            with urllib.request.urlopen(metrics.replace("metrics", "health"), timeout=10) as page:
                assert json.load(page)["ok"]
            (broker,) = psutil.Process(running.process.pid).children()
            running.kill()
            until(lambda: not broker.is_running() or broker.status() == "zombie")
            until(
                lambda: "no broker" in watch.output and re.search("offline|not being", watch.output)
            )
    total = {name: sum(sample.value for sample in each.samples) for name, each in families.items()}
    assert (
        total["meltwatch_frames_seen"]
        == total["meltwatch_verdicts"] + total["meltwatch_frames_lost"]
        > 0
    )
    timed = {
        each.labels["stage"]: each.value
        for each in families["meltwatch_latency_seconds"].samples
        if each.name.endswith("count")
    }
    assert timed["infer"] == timed["total"] == total["meltwatch_verdicts"]


def test_watch_reports_gaps_and_survives_junk(broker, listener):
    frame = {"v": 1, "run": "r", "t_us": 1, "verdict": "ok", "defect": False, "score": 0.1}
    frame |= {"class": None, "model": "m", "settings": 0}
    with Running("watch", "--broker", broker.url, "--cell", "c1") as watch:
        until(lambda: "Watching" in watch.output)
        for message in (frame | {"seq": 0}, b"[1]", frame | {"seq": 1}, frame | {"seq": 7}):
            listener.send("frame", message)
        until(lambda: "3 ok, 5 missing" in watch.output)
        assert "seq gap: 5 frames missing from 2 on" in watch.output
        assert "unreadable" in watch.output


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("run --source sim --model gone.onnx", 2, "cannot read the model gone.onnx"),
        ("run --source sim --model junk.png", 2, "not an ONNX model"),
        ("run --source sim --model MODEL", 2, "128×128, but the model was trained on 64×64"),
        ("run --source nowhere", 2, "nowhere does not exist"),
        ("run --source junk.png", 2, "junk.png is not a readable image"),
        ("run --source genicam", 2, "GENICAM_GENTL64_PATH"),
        ("run --source sim --cell a/b", 2, "topic level"),
        ("run --source sim --recipe thin", 2, "the settings have: default"),
        ("run --source sim --data-dir junk.png", 2, "cannot open the data folder"),
        ("score MODEL . --out s.csv", 2, "junk.png is not a readable image"),
        ("score MODEL dim.npy --out s.csv", 2, "check the bit depth"),
        ("run --source dim.npy --model MODEL", 2, "check the bit depth"),
        ("watch --broker CLOSED", 1, "no broker at"),
        ("run --source dim.npy --fps 100 --broker CLOSED", 1, "not all messages reached"),
    ],
)
def test_bad_input_gets_its_cause_and_leaves_no_output(
    tmp_path, sim_model, good_frames, arguments, status, message
):
    (tmp_path / "junk.png").write_bytes(b"junk")
    np.save(tmp_path / "dim.npy", good_frames[:5] >> 4)
    names = {"MODEL": sim_model, "CLOSED": f"127.0.0.1:{free_port()}"}
    words = [names.get(word, word) for word in arguments.split()]
    done = meltwatch(*words, cwd=tmp_path, status=status, env={"GENICAM_GENTL64_PATH": ""})
    assert message in done.stderr
    assert not list(tmp_path.glob("*s.csv*"))


def test_a_file_name_stays_text_in_the_scores(tmp_path, sim_model, good_frames):
    np.save(tmp_path / "=cmd().npy", good_frames[0])
    meltwatch("score", sim_model, tmp_path, "--out", tmp_path / "s.csv")
    assert (tmp_path / "s.csv").read_text().splitlines()[1].startswith("'=cmd().npy,0,")


def test_onnx_runtime_is_told_not_to_report_home():
    check = "import os; os.environ.pop('ORT_DISABLE_TELEMETRY', 0); import meltwatch_models"
    check += "; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "1\n"


@pytest.mark.parametrize(
    ("modules", "banned"),
    [
        ("meltwatch.cli, meltwatch.watching", {"numpy", "cv2", "onnxruntime", "sklearn", "torch"}),
        ("meltwatch.cli, meltwatch_stream.running", {"sklearn", "scipy", "torch", "onnx"}),
    ],
)
def test_commands_load_only_what_they_need(modules, banned):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], text=True
    )
    assert "typer" in loaded
    assert not banned & set(loaded.split())
