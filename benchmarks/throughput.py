"""The monitor beside the two peer scripts, from replay to a subscriber through mosquitto.

python -m benchmarks.throughput DATA/ded-porosity [--sizes 200x201,64x64] [--rounds 5]

The monitor runs as `meltwatch run` with every default on. The sides take turns, and the table
gives each one's median round.
"""

import argparse
import json
import pickle
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier

from benchmarks.measuring import run_to_end, subscriber
from benchmarks.peer_scripts import polar_features
from meltwatch_models.frames import read_image
from meltwatch_training import Dataset, TrainSettings, train
from meltwatch_training.data.labels import list_entries
from tests.rig.commands import COMMAND
from tests.rig.mosquitto import Mosquitto

REPLAYED_BYTES = 400 * 2**20
PACED_FPS = 2000


def prepare(data, size, folder, default_model):
    """Write the frames at `size` and a model for each side; return how many frames there are."""
    entries = list_entries(data)
    width, height = map(int, size.split("x"))
    entries = entries[:: len(entries) * width * height * 2 // REPLAYED_BYTES + 1]
    frames = [read_image(entry.path) for entry in entries]
    if size != "200x201":  # the frames' own size
        frames = [cv2.resize(frame, (width, height)) for frame in frames]
    (folder / "frames").mkdir()
    for index, frame in enumerate(frames):
        cv2.imwrite(folder / "frames" / f"{index:05}.png", frame)
    labels, groups = [entry.label for entry in entries], [entry.group for entry in entries]
    features = np.concatenate([polar_features(frame) for frame in frames])
    forest = RandomForestClassifier(130, random_state=0).fit(features, np.array(labels) != "good")
    (folder / "paper.model").write_bytes(pickle.dumps(forest))
    graph = to_onnx(forest, features[:1], options={"zipmap": False}, target_opset=18)
    (folder / "onnx.model").write_bytes(graph.SerializeToString())
    dataset = Dataset.from_frames(frames, labels, groups)
    train(dataset, TrainSettings(model="polar-forest")).save(folder / "forest.model")
    if default_model and size == "200x201":
        shutil.copy(default_model, folder / "default.model")
    return len(frames)


def one_round(side, broker, folder, frames, loops, fps):
    model, source = folder / f"{side}.model", folder / "frames"
    if side in ("paper", "onnx"):
        command = [
            sys.executable,
            "-m",
            "benchmarks.peer_scripts",
            side,
            model,
            source,
            broker.port,
            loops,
            fps,
        ]
    else:
        loops = max(2, loops)  # as the scripts do, a looped replay decodes its frames first
        shutil.rmtree(folder / "data", ignore_errors=True)
        command = [*COMMAND, "run", "--source", source, "--model", model, "--broker", broker.url]
        command += [
            "--cell",
            "c1",
            "--data-dir",
            folder / "data",
            "--fps",
            fps,
            "--loop",
            loops,
            "--json",
        ]
    with subscriber(broker, folder) as heard:
        output, peak_mb = run_to_end(command)
    recording = json.loads(output)["recording"] if output else {"kept": 0, "dropped": {}}
    return {
        "fps": heard.fps,
        "p50": np.percentile(heard.latency_ms, 50),
        "p99": np.percentile(heard.latency_ms, 99),
        "missing": heard.missing(frames * loops),
        "MB": peak_mb,
        "kept": recording["kept"],
        "dropped": sum(recording["dropped"].values()),
    }


def compare(title, sides, rounds, measure):
    results = {side: [] for side in sides}
    for _ in range(rounds):
        for side in sides:
            results[side].append(measure(side))
    print(f"\n{title}\n")
    print("| Side | Frames/s (range) | × ONNX script | × paper script | p50 ms | p99 ms | Missing | MB | Frames kept | Not recorded |")  # noqa: E501  # fmt: skip
    print("|---" * 10 + "|")
    middle = {
        side: {key: median(each[key] for each in runs) for key in runs[0]}
        for side, runs in results.items()
    }
    for side, row in middle.items():
        rates = [each["fps"] for each in results[side]]
        ratios = [
            f"{row['fps'] / middle[peer]['fps']:.3g}" if peer in middle else ""
            for peer in ("onnx", "paper")
        ]
        cells = [
            side, f"{row['fps']:,.0f} ({min(rates):,.0f} to {max(rates):,.0f})", *ratios,
            f"{row['p50']:.2f}", f"{row['p99']:.2f}",
            sum(each["missing"] for each in results[side]),
            *(f"{row[key]:,.0f}" for key in ("MB", "kept", "dropped")),
        ]  # fmt: skip
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def at_size(arguments, size, folder):
    frames = prepare(arguments.data, size, folder, arguments.default_model)
    sides = [
        side
        for side in ("paper", "onnx", "forest", "default")
        if (folder / f"{side}.model").exists()
    ]
    with Mosquitto(folder) as broker:
        # A first, short round tells how many loops fill the time.
        rates = {side: one_round(side, broker, folder, frames, 1, "max")["fps"] for side in sides}

        def measure(side, fps):
            loops = max(
                1, round(arguments.seconds * (rates[side] if fps == "max" else fps) / frames)
            )
            return one_round(side, broker, folder, frames, loops, fps)

        compare(f"{size}, unpaced", sides, arguments.rounds, lambda side: measure(side, "max"))
        if size == "200x201":
            title = f"{size}, at {PACED_FPS} frames/s"
            compare(title, sides[1:], arguments.rounds, lambda side: measure(side, PACED_FPS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", default="200x201,64x64,512x512,1280x800")
    parser.add_argument("--default-model", type=Path, help="from `meltwatch train DATA`")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=4, help="for each side in each round")
    arguments = parser.parse_args()
    for size in arguments.sizes.split(","):
        with tempfile.TemporaryDirectory() as folder:
            at_size(arguments, size, Path(folder))


if __name__ == "__main__":
    main()
