"""Timing a publisher from where it counts: a subscriber on the far side of mosquitto."""

import json
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import psutil

from tests.rig.waiting import until


@dataclass
class Heard:
    """Filled in when the `subscriber` block ends."""

    seq: np.ndarray = None
    arrived_s: np.ndarray = None
    latency_ms: np.ndarray = None

    @property
    def fps(self):
        return (len(self.seq) - 1) / (self.arrived_s[-1] - self.arrived_s[0])

    def missing(self, expected):
        return expected - len(np.unique(self.seq))


@contextmanager
def subscriber(broker, folder):
    """Listen with `mosquitto_sub`, which stamps each arrival and costs less than a paho client."""
    path, heard, topic = folder / "heard.txt", Heard(), "meltwatch/c1/frame"
    address = ["-h", "127.0.0.1", "-p", str(broker.port), "-t", topic, "--nodelay"]

    def marked(word):
        subprocess.run(["mosquitto_pub", *address, "-m", word], check=True)
        time.sleep(0.1)
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - 100))
            return word.encode() in file.read()

    with (
        path.open("wb") as file,
        subprocess.Popen(["mosquitto_sub", *address, "-F", "%U %p"], stdout=file) as listening,
    ):
        try:
            until(lambda: marked("start"))
            yield heard
            until(lambda: marked("end"))
        finally:
            listening.kill()
    rows = []
    with path.open() as file:
        for line in file:
            arrived_s, _, payload = line.partition(" ")
            if payload.startswith("{"):
                message = json.loads(payload)
                rows.append((message["seq"], float(arrived_s), message["t_us"] / 1e6))
    heard.seq, heard.arrived_s, taken_s = np.array(rows).T
    heard.latency_ms = (heard.arrived_s - taken_s) * 1000


def run_to_end(command, look_s=0.25, **popen):
    """Run a command; return its standard output and its peak memory in MB."""
    peak = 0
    with psutil.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **popen
    ) as process:
        while True:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            with suppress(subprocess.TimeoutExpired):
                output, errors = process.communicate(timeout=look_s)
                break
    assert process.returncode == 0, errors
    return output, peak / 2**20
