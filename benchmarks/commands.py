"""Whole commands and the Python interface, start-up included, on the DED set and ten times it.

python -m benchmarks.commands DATA/ded-porosity [--times 1 10]

Peak memory is that of the command's own process, without a study's workers. In `Model.predict`
and `run --record all` it includes the mapped file of frames, 80 kB each.
"""

import argparse
import csv
import json
import os
import sys
import tempfile
import time
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measuring import run_to_end
from meltwatch_models.frames import read_image
from meltwatch_stream.control import Control
from meltwatch_stream.store.folder import DataFolder
from meltwatch_training.data.labels import list_entries
from tests.producer import ReplayCamera
from tests.rig.commands import COMMAND
from tests.rig.mosquitto import Mosquitto

CELL = "--data-dir cell"
PYTHON = {
    "score_frames": "from meltwatch_stream.scoring import score_frames\n"
    "list(score_frames(model, 'frames'))",
    "evaluate": "from meltwatch_training import evaluate, load_dataset\n"
    "evaluate(model, load_dataset('.'))",
    "Model.predict": "import numpy as np\nframes = np.load('live.npy', mmap_mode='r')\n"
    "for at in range(0, len(frames), 64): model.predict(list(np.asarray(frames[at : at + 64])))",
}
LOAD = "from meltwatch_models.model import Model\nmodel = Model.load('m.onnx')\n"


def write_set(data, times, folder):
    """The set `times` over, each copy with a little noise and layers of its own.

    `live.npy` holds the same frames with other noise, since the gate passes over exact repeats.
    """
    (folder / "frames").mkdir(parents=True)
    chance, entries = np.random.default_rng(0), list_entries(data)
    frames = np.array([read_image(entry.path) for entry in entries])
    shape = times * len(frames), *frames.shape[1:]
    live = np.lib.format.open_memmap(folder / "live.npy", "w+", frames.dtype, shape)
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "label", "group"])
        for copy, stretch in enumerate(np.split(live, times)):
            noise, other_noise = chance.integers(0, 4, (2, *shape[1:]), np.uint16)
            stretch[:] = frames + other_noise
            for entry, frame in zip(entries, frames, strict=True):
                name = f"frames/{copy}-{entry.path.name}"
                cv2.imwrite(folder / name, frame + noise if copy else frame)
                table.writerow([name, entry.label, f"{copy} {entry.group}"])
    return [entry.label for entry in entries] * times


def label_run(folder, labels):
    control = Control(folder)
    with folder.reading() as db:
        (run,) = db.execute("SELECT id FROM runs").fetchone()
    for label, alike in groupby(range(len(labels)), labels.__getitem__):
        seqs = list(alike)
        control.label(run, seqs[0], seqs[-1], label)


def timed(title, command, cwd):
    """Print a row of the table, and return the command's output."""
    before, started_s = os.times(), time.perf_counter()
    output, peak_mb = run_to_end(command, cwd=cwd, look_s=0.02)
    wall_s, after = time.perf_counter() - started_s, os.times()
    cpu_s = sum(after[2:4]) - sum(before[2:4])
    print(f"| {title} | {wall_s:.2f} | {cpu_s:.2f} | {peak_mb:.0f} |", flush=True)
    return output


def without_data(folder, broker):
    for line in ("--help", "init", f"watch --duration 0.1 --broker {broker.url}"):
        timed(f"`{line.split()[0]}`", [*COMMAND, *line.split()], folder)
    camera = ReplayCamera(folder / "camera", np.zeros((1, 64, 64), np.uint16))
    timed("`cameras`", [*COMMAND, "cameras", "--producer", camera.folder], folder)


def with_data(here, labels, broker):
    def command(name, flags, remark=""):
        title = f"`{name}`{remark}, {len(labels):,} frames"
        return timed(title, [*COMMAND, *name.split(), *flags.split()], here)

    command("train", ". --model polar-forest --out m.onnx")
    command("evaluate", "m.onnx .")
    command("score", "m.onnx frames --out scores.csv")
    for name, script in PYTHON.items():
        title = f"`{name}` in Python, {len(labels):,} frames"
        timed(title, [sys.executable, "-c", LOAD + script], here)
    command("run", f"--source frames --model m.onnx --broker {broker.url}")
    command("doctor", "--source frames --model m.onnx")
    command("bench", f"--source frames --model m.onnx --duration 0.5 --broker {broker.url}")

    command("models add", f"m.onnx {CELL}")
    cell = DataFolder(here / "cell")
    Control(cell).start_job("wall")
    replay = f"--source live.npy --model m.onnx --fps 2000 --broker {broker.url} {CELL}"
    command("run --record all", replay, " at 2,000 frames/s")
    Control(cell).end_job()
    label_run(cell, labels)
    command("report", f"wall {CELL}")
    challenger = json.loads(command("retrain", f"--json {CELL}"))["challenger"]
    command("retrain", CELL, " with nothing new")
    command("models compare", f"{challenger} {CELL}")
    command("models list", CELL)
    command("models promote", f"{challenger} {CELL}")

    command("study balance", ". --out balance --repeats 1 --rotation-deg 15")
    command("study classifiers", ". --out classifiers --model polar-forest --model logistic")
    command("study augment", ". --out augment --pipelines 2 --side 32 --steps 50")


def measure(data, sizes, folder):
    print("| Command | Seconds | Processor seconds | Peak MB |\n|---|---|---|---|")
    with Mosquitto(folder) as broker:
        without_data(folder, broker)
        for times in sizes:
            here = folder / str(times)
            with_data(here, write_set(data, times, here), broker)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(arguments.data, arguments.times, Path(scratch))
