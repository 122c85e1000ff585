"""Measuring the frame rate that this machine can hold, with the real monitor."""

import logging
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import cv2
import numpy as np

from meltwatch_models.frames import Frame
from meltwatch_models.model import Model
from meltwatch_stream.mqtt.embedded import embedded_broker
from meltwatch_stream.mqtt.subscription import Subscription
from meltwatch_stream.outputs.counters import BUCKETS_S
from meltwatch_stream.running import open_monitor
from meltwatch_stream.settings import Settings
from meltwatch_stream.settings.schema import LaserSettings, MetricsSettings, MqttSettings
from meltwatch_stream.simulator import SimSettings, SimulatedCell
from meltwatch_stream.sources.source import Source

SAMPLE_FRAMES, SAMPLE_BYTES = 256, 64 * 2**20
BENCH_CELL = "meltwatch-bench"


@dataclass(frozen=True, slots=True)
class Capacity:
    fps: float
    """Frames per second that reached the broker."""
    cpu_fps: float
    """Frames per second of the loop's own processor time: the limit with a fast broker."""
    lost: int
    p99_ms: float
    """99% of frames were handed to the broker within this."""
    stage_share: dict[str, float]


def sample_frames(source: Source, timeout_s: float = 2) -> list[Frame]:
    """Some frames of one kind from a source; none if it sends none in time."""
    frames: list[Frame] = []
    deadline_s = time.monotonic() + timeout_s
    while time.monotonic() < deadline_s and len(frames) < SAMPLE_FRAMES:
        batch = source.take(16, 0.05)
        frames += (frame.copy() for frame in batch.frames)
        if batch.ended or (frames and len(frames) * frames[0].nbytes > SAMPLE_BYTES):
            break
    return [frame for frame in frames if frame.shape == frames[0].shape]


def stand_in_frames(model: Model) -> list[Frame]:
    """Simulated frames of the size and brightness that `model` expects."""
    info, cell = model.info, SimulatedCell(SimSettings(episodes_per_minute=0))
    size = info.preparation.frame_size or cell.size
    count = min(SAMPLE_FRAMES, SAMPLE_BYTES // (2 * size.height * size.width) + 2)
    frames = [cv2.resize(cell.frame(100 + index), size[::-1]) for index in range(count)]
    gain = sum(info.peak_range) / 2 / np.max(frames)
    return [(frame * gain).astype(info.pixel_type) for frame in frames]


def measure_capacity(
    frames: Sequence[Frame],
    model: Model | None,
    settings: Settings,
    duration_s: float,
    fps: float | None = None,
) -> Capacity:
    """Replay `frames` through a monitor that judges every one, unpaced unless `fps` is given.

    It has a data folder of its own, and publishes as the cell `meltwatch-bench`.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="meltwatch-bench-")))
        np.save(folder / "frames.npy", np.stack(frames))
        if model is not None:
            (folder / "model.onnx").write_bytes(model.content)
        trial = Settings(
            cell=BENCH_CELL,
            source=str(folder / "frames.npy"),
            model=folder / "model.onnx" if model else None,
            data_dir=folder / "data",
            fps=fps or "max",
            loop=10**9,
            broker=settings.broker or stack.enter_context(embedded_broker(0)),
            mqtt=settings.mqtt if settings.broker else MqttSettings(),
            device=settings.device,
            recording=settings.recording,
            laser=LaserSettings(always_on=True),
            metrics=MetricsSettings(port=0),
        )
        if settings.broker:
            stack.callback(_forget_trial, settings.broker, settings.mqtt)
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.WARNING)  # they would be about the trial's cell, not the user's
        monitor = stack.enter_context(open_monitor(trial))
        timer = threading.Timer(duration_s, monitor.stop)
        stack.callback(timer.cancel)
        started_cpu_s = time.thread_time()
        timer.start()
        counts = monitor.run().frames
        cpu_s, stages = time.thread_time() - started_cpu_s, monitor.reading.stages
    assert counts is not None
    within = accumulate(stages["total"].counts)
    p99_s = next(
        (edge for edge, n in zip(BUCKETS_S, within, strict=False) if n >= 0.99 * counts.judged),
        BUCKETS_S[-1],
    )
    work_s = {name: stages[name].sum_s for name in ("prepare", "measure", "infer", "publish")}
    return Capacity(
        fps=(counts.judged - counts.unpublished) / duration_s,
        cpu_fps=counts.judged / cpu_s,
        lost=counts.seen - counts.judged + counts.unpublished,
        p99_ms=p99_s * 1000,
        stage_share={
            name: round(each / (sum(work_s.values()) or 1), 3) for name, each in work_s.items()
        },
    )


def _forget_trial(broker: str, mqtt: MqttSettings) -> None:
    with Subscription(broker, mqtt, BENCH_CELL, ["status"]) as subscription:
        subscription.wait()
        subscription.forget_cell()
