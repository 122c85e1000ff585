"""The monitor beside the two camera scripts: from a GenTL producer to a subscriber, none lost.

python -m benchmarks.camera DATA/ded-porosity [--formats 200x201,64x64,512x512:Mono12p] [--rounds 3]

The monitor runs as `meltwatch run` with the default model and every default on. For each side, the
camera's rate is raised or lowered until the highest is found at which the subscriber hears of every
frame, and the backlog does not grow. The sides take turns, and the table has each one's median.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier

from benchmarks.camera_scripts import halved, sums
from benchmarks.measuring import run_to_end, subscriber
from benchmarks.peer_scripts import polar_features
from benchmarks.verdict_cases import Wall
from meltwatch_training import Dataset, train
from tests.producer import ReplayCamera
from tests.rig.commands import Running
from tests.rig.mosquitto import Mosquitto
from tests.rig.waiting import until

SIDES = ("per-frame", "batched", "monitor")
_PLAYED_BYTES = 200 * 2**20
_STEP, _KEPT_UP = 1.05, 0.985
_ENV = {"OPENBLAS_NUM_THREADS": "1", "MELTWATCH_METRICS__PORT": "0"}


def prepare(wall, size, folder):
    """Write a model for each side, and return the frames for the camera to play."""
    frames = np.stack([cv2.resize(frame, size) for frame in wall.frames])
    small = np.array([halved(frame) for frame in frames], np.float32)
    features = {"per-frame": np.vstack([polar_features(f) for f in frames]), "batched": sums(small)}
    for side, each in features.items():
        forest = RandomForestClassifier(130, random_state=0).fit(each, wall.porous)
        graph = to_onnx(forest, each[:1], options={"zipmap": False}, target_opset=18)
        (folder / f"{side}.onnx").write_bytes(graph.SerializeToString())
    labels = np.where(wall.porous, "porosity", "ok")
    train(Dataset.from_frames(frames, labels, wall.layer)).save(folder / "monitor.onnx")
    return frames[:: frames.nbytes // _PLAYED_BYTES + 1]


def play(side, frames, pixel_format, fps, seconds, broker, folder):
    """What the subscriber heard of so many seconds at this rate, and how many frames it missed."""
    total, model = int(fps * seconds), folder / f"{side}.onnx"
    camera = ReplayCamera(
        folder / "camera", frames, fps=fps, stop_after=total, pixel_format=pixel_format
    )
    with subscriber(broker, folder) as heard:
        if side == "monitor":
            shutil.rmtree(folder / "data", ignore_errors=True)
            flags = "--model", model, "--broker", broker.url, "--data-dir", folder / "data"
            env = _ENV | {"GENICAM_GENTL64_PATH": str(camera.folder)}
            with Running("run", *flags, "--cell", "c1", env=env, quiet=True) as running:
                time.sleep(seconds)
                until(lambda: camera.sent >= total)
                time.sleep(0.3)
                running.stop()
        else:
            script = sys.executable, "-m", "benchmarks.camera_scripts"
            run_to_end([*script, side, model, camera.cti, broker.port], env=os.environ | _ENV)
    return heard, heard.missing(total)


def highest_rate(attempt, fps):
    """Steps of 5% from a guess. An overloaded attempt tells where to go on from."""
    best, worst = 0.0, np.inf
    while worst > _STEP * best * 1.001:
        heard, missing = attempt(fps)
        # A script's last batch waits for the camera's silence, so the end is left out.
        part = int(0.95 * len(heard.seq))
        rate = part / (heard.arrived_s[part] - heard.arrived_s[0])
        if not missing and rate > _KEPT_UP * fps:
            best, fps = fps, fps * _STEP
        else:
            worst, fps = fps, max(min(fps / _STEP, rate), best * _STEP)
    return best


def compare(wall, name, rounds, seconds, folder):
    size, _, pixel_format = name.partition(":")
    frames = prepare(wall, tuple(map(int, size.split("x"))), folder)
    rates = {side: [] for side in SIDES}
    with Mosquitto(folder) as broker:
        for _ in range(rounds):
            for side in SIDES:

                def attempt(fps, side=side):
                    return play(
                        side, frames, pixel_format or "Mono16", fps, seconds, broker, folder
                    )

                guess = rates[side][-1] if rates[side] else min(6e4, 4e9 / frames[0].nbytes)
                rates[side].append(highest_rate(attempt, guess))
    middle = {side: median(each) for side, each in rates.items()}
    cells = [f"{middle[s]:,.0f} ({min(r):,.0f} to {max(r):,.0f})" for s, r in rates.items()]
    ratios = [f"{middle['monitor'] / middle[side]:.2f}" for side in SIDES[:2]]
    print("| " + " | ".join([name, *cells, *ratios]) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--formats", default="200x201,200x200:Mono12p,64x64,512x512,1280x800")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3)
    arguments = parser.parse_args()
    ded = Wall(arguments.data.parent)
    print("| Frames | Per-frame script | Batched script | Monitor | × per-frame | × batched |")
    print("|---" * 6 + "|")
    for each in arguments.formats.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            compare(ded, each, arguments.rounds, arguments.seconds, Path(scratch))
