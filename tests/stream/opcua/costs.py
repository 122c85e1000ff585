"""What the OPC UA server costs, and how late it is: `python -m tests.stream.opcua.costs MODEL`.

MODEL is trained on simulated 64×64 frames. Everything runs on this machine, over loopback.
"""

import shutil
import signal
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import psutil

from meltwatch_stream.ports import free_port
from tests.rig.commands import Running
from tests.rig.listener import Listener
from tests.rig.mosquitto import Mosquitto
from tests.rig.waiting import until
from tests.stream.opcua.plc import connect, make_certificate, serving

SPAN_S = 10


def measure(folder, model, fps):
    config, port = folder / "cell.toml", free_port()
    with Mosquitto(folder) as broker:
        config.write_text(
            f"cell = 'c1'\nsource = 'sim'\nmodel = '{model}'\nbroker = '{broker.url}'\n"
            f"data_dir = 'data'\nopcua.port = {port}\nthreshold = 1\n"
            f"sim = {{ width = 64, height = 64, fps = {fps}, episodes_per_minute = 0 }}\n"
        )
        with Running("run", "--config", config) as monitor, serving(config) as server:
            certificate = make_certificate(folder, "plc")
            shutil.copy(certificate, folder / "data-opcua" / "readers")
            with connect(port, certificate) as plc:
                plc.wait("Result.Good", True)
                with Listener(broker.url) as listener:
                    frame = listener.wait("frame")
                process, ages_ms = psutil.Process(server.process.pid), []
                process.cpu_percent()
                end_s = time.monotonic() + SPAN_S
                while time.monotonic() < end_s:
                    taken_s = frame["t_us"] / 1e6 + (plc["Result.Seq"] - frame["seq"]) / fps
                    ages_ms.append((time.time() - taken_s) * 1000)
                    time.sleep(0.023)
                cpu, lost = process.cpu_percent(), plc["Frames.Lost"]
                plc.wait("Result.Good", False)  # then catch the start of a track
                plc.wait("Result.Good", True)
                monitor.process.send_signal(signal.SIGSTOP)
                frozen_s = time.monotonic()
                until(lambda: not plc["Result.Good"])
                noticed_s = time.monotonic() - frozen_s
    median, p99 = np.percentile(ages_ms, [50, 99])
    return (
        f"{fps} frames/s: verdict's age {median:.0f} ms, 99% {p99:.0f} ms; {cpu:.0f}% of a core; "
        f"{lost} lost; a frozen monitor noticed in {noticed_s:.2f} s"
    )


if __name__ == "__main__":
    for rate in (200, 2000, 5000):
        with tempfile.TemporaryDirectory() as scratch, redirect_stdout(None):
            figures = measure(Path(scratch), Path(sys.argv[1]).resolve(), rate)
        print(figures, flush=True)
