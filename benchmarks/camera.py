"""Real frames through the whole GenICam path, to a subscriber, with every default on.

python -m benchmarks.camera DATA/ded-porosity MODEL.onnx [--fps 5000] [--seconds 60]
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measuring import subscriber
from meltwatch_models.frames import list_images, read_image
from tests.producer import ReplayCamera
from tests.rig.commands import Running
from tests.rig.mosquitto import Mosquitto
from tests.rig.waiting import until


def measure(data, model, fps, seconds, folder):
    frames, total = np.stack([read_image(path) for path in list_images(data)]), int(fps * seconds)
    camera = ReplayCamera(folder / "camera", frames, fps=fps, stop_after=total)
    env = {"GENICAM_GENTL64_PATH": str(camera.folder), "MELTWATCH_CAMERA__SILENCE_TIMEOUT_S": "60"}
    with Mosquitto(folder) as broker, subscriber(broker, folder) as heard:
        flags = [
            "--model",
            model,
            "--broker",
            broker.url,
            "--cell",
            "c1",
            "--data-dir",
            folder / "data",
        ]
        with Running("run", *flags, "--json", env=env) as running:
            time.sleep(seconds)
            until(lambda: camera.sent >= total)
            time.sleep(0.5)
            process = psutil.Process(running.process.pid)
            cpu_s, memory = sum(process.cpu_times()[:2]), process.memory_info().rss
            running.stop()
            status = json.loads(running.output[running.output.index("{") :])
    p50, p99, worst = np.percentile(heard.latency_ms, [50, 99, 100])
    print(f"{total:,} frames at {fps:g} a second: {heard.missing(total)} missing at the subscriber")
    print(f"latency p50 {p50:.2f} ms, p99 {p99:.2f} ms, worst {worst:.0f} ms")
    print(f"{cpu_s / seconds:.0%} of a core, {memory / 2**20:.0f} MB, {status['recording']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--fps", type=float, default=5000)
    parser.add_argument("--seconds", type=float, default=60)
    with tempfile.TemporaryDirectory() as scratch:
        measure(**vars(parser.parse_args()), folder=Path(scratch))
