"""Whole commands and the Python interface, start-up included, on the DED set and ten times it.

python -m benchmarks.commands DATA/ded-porosity
"""

import argparse
import csv
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measuring import run_to_end
from meltwatch_models.frames import read_image
from meltwatch_training.labels import list_entries
from tests.rig.commands import COMMAND
from tests.rig.mosquitto import Mosquitto

PYTHON = """
import sys
from meltwatch_models.model import Model
from meltwatch_stream.scoring import score_frames
print(sum(each.defect for each in score_frames(Model.load(sys.argv[1]), sys.argv[2])))
"""


def write_set(data, times, folder):
    """The set `times` over, each copy with a little noise and layers of its own."""
    (folder / "frames").mkdir(parents=True)
    chance, entries = np.random.default_rng(0), list_entries(data)
    frames = [read_image(entry.path) for entry in entries]
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "label", "group"])
        for copy in range(times):
            noise = chance.integers(0, 4 if copy else 1, frames[0].shape, np.uint16)
            for entry, frame in zip(entries, frames, strict=True):
                name = f"frames/{copy}-{entry.path.name}"
                cv2.imwrite(folder / name, frame + noise)
                table.writerow([name, entry.label, f"{copy} {entry.group}"])


def timed(title, command, cwd):
    started_s = time.perf_counter()
    _, peak_mb = run_to_end(command, cwd=cwd, look_s=0.02)
    print(f"| {title} | {time.perf_counter() - started_s:.2f} | {peak_mb:.0f} |", flush=True)


def measure(data, folder):
    print("| Command | Seconds | Peak MB |\n|---|---|---|")
    with Mosquitto(folder) as broker:
        for line in ("--help", "init", f"watch --duration 0.1 --broker {broker.url}"):
            timed(f"`{line.split()[0]}`", [*COMMAND, *line.split()], folder)
        for times in (1, 10):
            write_set(data, times, here := folder / str(times))
            frames = len(list_entries(here))
            lines = [
                "train . --model polar-forest --out m.onnx",
                "evaluate m.onnx .",
                "score m.onnx frames --out scores.csv",
                f"run --source frames --model m.onnx --broker {broker.url}",
                "doctor --source frames --model m.onnx",
            ]
            for line in lines:
                timed(f"`{line.split()[0]}`, {frames:,} frames", [*COMMAND, *line.split()], here)
            script = [sys.executable, "-c", PYTHON, "m.onnx", "frames"]
            timed(f"`score_frames` in Python, {frames:,} frames", script, here)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        measure(parser.parse_args().data, Path(scratch))
