"""What eight mapped signals at 1 kHz in all cost the monitor, in processor time per frame.

python -m benchmarks.signal_cost MODEL.onnx FRAMES [--rounds 5] [--values-per-s 1000]

The monitor replays FRAMES unpaced, with every default on. All of its threads count. The sensors
keep their rate by the monitor's processor time, so that other load does not thicken them.
"""

import argparse
import json
import math
import multiprocessing
import random
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import psutil
from paho.mqtt.client import CallbackAPIVersion, Client

from meltwatch_stream.running import open_monitor
from meltwatch_stream.settings import Settings
from tests.rig.mosquitto import Mosquitto

NAMES = [f"sensor_{number}" for number in range(8)]
SHAPES = {
    "no signals": [],
    "one topic for all": [{"topic": "all", "signals": {name: name for name in NAMES}}],
    "a topic for each": [{"topic": name, "signals": {name: "@"}} for name in NAMES],
}
MEASURED_S = 3


def sense(port, inputs, monitor_pid, values_per_s):
    client, monitor = Client(CallbackAPIVersion.VERSION2), psutil.Process(monitor_pid)
    client.connect("127.0.0.1", port)
    started_s, sent = sum(monitor.cpu_times()[:2]), 0
    while inputs:
        time.sleep(0.001)
        due = (sum(monitor.cpu_times()[:2]) - started_s) * values_per_s
        # Processor time ticks in steps of 10 ms, so the messages that are due are spread out.
        for _ in range(math.ceil((due - sent) * len(inputs) / len(NAMES) / 10)):
            each = inputs[sent % len(inputs)]
            values = {name: round(random.gauss(200, 5), 3) for name in each["signals"]}
            client.publish(each["topic"], json.dumps(values.get(each["topic"], values)))
            sent += len(values)


def reading_s():
    """The processor time of the thread that reads and maps the messages."""
    ids = [each.native_id for each in threading.enumerate() if each.name == "meltwatch-topics"]
    return sum(t.user_time + t.system_time for t in psutil.Process().threads() if t.id in ids)


def one_round(arguments, broker, inputs):
    """Microseconds per frame, values per second of processor time, and the reader's share."""
    sensors = multiprocessing.get_context("spawn").Process(
        target=sense, args=(broker.port, inputs, psutil.Process().pid, arguments.values_per_s)
    )
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(
            source=str(arguments.frames), model=arguments.model, data_dir=folder, loop=10**6,
            broker=broker.url, metrics={"port": 0}, inputs=inputs, device="cpu",
        )  # fmt: skip
        with open_monitor(settings) as monitor:
            thread = threading.Thread(target=monitor.run)
            thread.start()
            sensors.start()
            marks, status = [], monitor.status
            while not marks or marks[-1][0] - marks[0][0] < MEASURED_S:
                time.sleep(0.01)
                if status is not (status := monitor.status) and status.frames.judged:
                    values = sum(each.messages * len(each.values) for each in status.inputs)
                    if values or not inputs:
                        judged = status.frames.judged
                        marks.append((time.process_time(), judged, values, reading_s()))
            monitor.stop()
            thread.join()
    sensors.terminate()
    cpu_s, frames, values, read_s = (b - a for a, b in zip(marks[0], marks[-1], strict=True))
    return 1e6 * cpu_s / frames, values / cpu_s, read_s / cpu_s


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("frames", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--values-per-s", type=int, default=1000)
    arguments, found = parser.parse_args(), {shape: [] for shape in SHAPES}
    with (
        tempfile.TemporaryDirectory() as scratch,
        Mosquitto(Path(scratch), "allow_anonymous true") as broker,
    ):
        for _ in range(arguments.rounds):
            for shape, inputs in SHAPES.items():
                found[shape].append(one_round(arguments, broker, inputs))
    plain_us = median(us for us, *_ in found["no signals"])
    for shape, rounds in found.items():
        costs_us, rates, shares = zip(*rounds, strict=True)
        print(
            f"{shape}: {median(costs_us):.1f} µs a frame ({min(costs_us):.1f} to "
            f"{max(costs_us):.1f}), {plain_us / median(costs_us):.0%} of the throughput, "
            f"{median(rates):.0f} values/s, {median(shares):.1%} of the time in the reader"
        )
