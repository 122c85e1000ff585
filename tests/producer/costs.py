"""Measures the camera source and the simulator: `python -m tests.producer.costs`."""

import tempfile
import time
import timeit
from contextlib import closing
from pathlib import Path

import numpy as np

from meltwatch_models.frames import Size
from meltwatch_stream.camera import CameraSettings, CameraSource
from meltwatch_stream.camera.pixels import Layout, pixel_format
from meltwatch_stream.simulator import SimSettings, SimulatedCell, write_dataset
from tests.producer import ReplayCamera
from tests.producer.packing import CODES, pack

SIZE = Size(201, 200)
FRAMES = np.random.default_rng(0).integers(256, size=(100, *SIZE), dtype=np.uint16)


def streaming(source, pause_s):
    """Time inside `take`, which includes the producer's copy of each frame."""
    source.take(64, 0)
    frames = lost = busy_s = 0
    end = time.perf_counter() + 3
    while time.perf_counter() < end:
        time.sleep(pause_s)
        began = time.perf_counter()
        batch = source.take(64, 0)
        busy_s += time.perf_counter() - began
        frames += len(batch.frames)
        lost += sum(batch.lost.values())
    print(f"take every {pause_s * 1e3:g} ms: {busy_s / frames * 1e6:.1f} µs a frame", end=", ")
    print(f"{frames} frames, {lost} lost")


def seconds_until(source, done):
    began = time.perf_counter()
    while not done(source.take(64, 0.05)):
        if time.perf_counter() > began + 30:
            raise TimeoutError
    return time.perf_counter() - began


def camera_costs(folder):
    camera = ReplayCamera(folder, FRAMES, fps=5000)
    with closing(CameraSource(CameraSettings(producers=[camera.cti]))) as source:
        for pause_s in 0.0002, 0.003:
            streaming(source, pause_s)
        for name, begin, end in [
            ("unplugged", camera.unplug, camera.plug_in),
            ("silent", camera.silence, lambda: camera.silence(False)),
            ("incomplete", camera.garble, lambda: camera.garble(False)),
        ]:
            begin()
            fault_s = seconds_until(source, lambda batch: batch.fault)
            end()
            back_s = seconds_until(source, lambda batch: batch.frames)
            print(f"{name}: fault after {fault_s:.2f} s, frames {back_s:.2f} s after the repair")
        began = time.perf_counter()
        source.reconfigure(CameraSettings(producers=[camera.cti], gain_db=3))
        seconds_until(source, lambda batch: batch.frames)
        print(f"new settings: no frames for {time.perf_counter() - began:.2f} s")


def decoding_costs():
    for name in "Mono16", "Mono10p", "Mono12p", "Mono12Packed", "Mono14p", "BayerRG8":
        layout, raw = Layout(pixel_format(CODES[name]), SIZE), pack(FRAMES[0], name)
        ms = timeit.timeit(
            "decode(raw)", globals={"decode": layout.decode, "raw": raw}, number=1000
        )
        print(f"decoding {name}: {ms * 1e3:.1f} µs")


def simulator_costs(folder):
    for side in 64, 128:
        cell = SimulatedCell(SimSettings(width=side, height=side, fps=2000))
        began = time.perf_counter()
        for index in range(5000):
            cell.frame(index)
        print(f"simulating {side}×{side}: {(time.perf_counter() - began) / 5000 * 1e6:.0f} µs")
    began = time.perf_counter()
    write_dataset(folder, SimSettings())
    print(f"writing 1,500 simulated frames: {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        camera_costs(Path(scratch, "camera"))
        decoding_costs()
        simulator_costs(Path(scratch, "simulated"))
