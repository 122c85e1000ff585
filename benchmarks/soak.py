"""A long run on a GenTL camera, with broker restarts, camera losses and model swaps on the way.

python -m benchmarks.soak DATA/ded-porosity FIRST.onnx SECOND.onnx [--minutes 30] [--fps 2000]

It reports memory over time, whether every frame is accounted for, and whether every alarm
revision in the data folder reached a subscriber.
"""

import argparse
import itertools
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from meltwatch_models.frames import read_image
from meltwatch_models.model import Model
from meltwatch_stream.control import Control
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.job_totals import list_alarms
from meltwatch_training.labels import list_entries
from tests.producer import ReplayCamera
from tests.rig.commands import Running
from tests.rig.mosquitto import Mosquitto

UPSET_EVERY_S = 40


def film(data, fps):
    """Good frames, with a defect episode of 0.15 s in every 4 s."""
    entries = list_entries(data)
    good, bad = (
        [read_image(each.path) for each in entries if (each.label == "good") == wanted]
        for wanted in (True, False)
    )
    episode = int(0.15 * fps)
    return np.stack(
        [
            *itertools.islice(itertools.cycle(good), int(4 * fps) - episode),
            *itertools.islice(itertools.cycle(bad), episode),
        ]
    )


def soak(data, first, second, minutes, fps, folder):
    camera = ReplayCamera(folder / "camera", film(data, fps), fps=fps)
    store = DataFolder(folder / "data", create=True)
    models = [Model.load(path) for path in (second, first)]
    for model in models:
        store.registry.add(model)
    lines = ["allow_anonymous true", "persistence true", f"persistence_location {folder}/"]
    with Mosquitto(folder, *lines) as broker, (folder / "alarms").open("wb") as heard:
        listen = [
            "mosquitto_sub",
            "-h",
            "127.0.0.1",
            "-p",
            str(broker.port),
            "-q",
            "1",
            "-c",
            "-i",
            "plc",
        ]
        plc = subprocess.Popen([*listen, "-t", "meltwatch/c1/alarm"], stdout=heard)
        swaps = itertools.cycle(models)
        upsets = itertools.cycle(
            [
                (broker.stop, broker.start),
                (camera.unplug, camera.plug_in),
                (lambda: Control(store).promote(next(swaps).id, now=True), lambda: None),
                (broker.freeze, broker.thaw),
            ]
        )
        flags = ["--model", first, "--broker", broker.url, "--cell", "c1", "--data-dir", store.path]
        env = {"GENICAM_GENTL64_PATH": str(camera.folder), "MELTWATCH_RECORDING__QUOTA_GB": "2"}
        try:
            with Running("run", *flags, "--json", env=env) as running:
                process, memory = psutil.Process(running.process.pid), []
                for fail, heal in itertools.islice(upsets, int(minutes * 60 / UPSET_EVERY_S)):
                    time.sleep(UPSET_EVERY_S / 2)
                    fail()
                    time.sleep(5)
                    heal()
                    time.sleep(UPSET_EVERY_S / 2 - 5)
                    usage = process.memory_info()  # the producer's film is a shared mapping
                    memory.append(round((usage.rss - usage.shared) / 2**20))
                assert running.stop() == 0
                status = json.loads(running.output[running.output.index("{\n") :])
            time.sleep(2)
        finally:
            plc.kill()
    received = {
        (each["id"], each["revision"])
        for each in map(json.loads, (folder / "alarms").read_text().splitlines())
    }
    with store.reading() as db:
        stored = {(each.id, n + 1) for each in list_alarms(db, 10**6) for n in range(each.revision)}
        logged = db.execute("SELECT sum(ok + defect + idle + unknown) FROM layers").fetchone()[0]
    print(f"private memory after each upset, MB: {memory}")
    print(f"the camera exposed {camera.sent:,}; the monitor: {status['frames']}; {logged:,} logged")
    print(f"settings changes: {status['settings']}; recording: {status['recording']}")
    print(f"alarm revisions: {len(stored)} stored, {len(stored - received)} never received")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "first", "second"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--fps", type=float, default=2000)
    with tempfile.TemporaryDirectory() as scratch:
        soak(**vars(parser.parse_args()), folder=Path(scratch))
