"""The pool's measures against a slow reference at full resolution, and what they cost.

python -m benchmarks.pool DATA
"""

import sys
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from meltwatch_stream.judging.geometry import Geometry
from meltwatch_stream.judging.picture import measure_levels
from meltwatch_stream.settings.schema import PoolSettings
from meltwatch_stream.simulator import SimSettings, SimulatedCell
from tests.rig.pools import figures, frames_in, measured, reference


def cost_us(frames, **settings):
    """Processor time for a frame that has been shrunk already, at best."""
    geometry, best = Geometry(frames[0].shape, PoolSettings(**settings)), []
    count = min(128, 32 * 2**20 // frames[0].nbytes)
    for start in range(0, len(frames), count):
        batch, times = frames[start : start + count], []
        shrunk = (images := geometry.preparation.apply(batch)), measure_levels(images)
        for _ in range(5):
            started = time.thread_time()
            geometry.measure(batch, None, (), shrunk)
            times.append(time.thread_time() - started)
        best.append(min(times))
    return 1e6 * sum(best) / len(frames)


def row(name, frames, level, hot_part):
    found = measured(frames, level=level)
    kept = [at for at, each in enumerate(found) if not isinstance(each, str)]
    ours = figures([found[at] for at in kept])[:, :2]
    wanted = np.array([reference(frames[at], level, hot_part)[:2] for at in kept])
    errors = np.abs(ours / wanted - 1).max(axis=1)
    problems = dict(Counter(each for each in found if isinstance(each, str)))
    print(
        f"{name}, level {level}: {len(kept)} of {len(frames)} measured {problems}; "
        f"{np.sum(errors < 0.1)} within 10%, p95 {np.quantile(errors, 0.95):.1%}, "
        f"at worst {np.abs(ours - wanted).max():.2f} px; "
        f"length {ours[:, 1].min():.0f} to {ours[:, 1].max():.0f} px; "
        f"{cost_us(frames):.0f} µs by default"
    )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    np.empty(8 * 2**20, np.uint8)  # as the monitor does, against page faults
    data = Path(sys.argv[1])
    cell = SimulatedCell(SimSettings(nozzle=1, width=218, height=164, episodes_per_minute=0))
    lit = [cell.frame(index) for index in range(0, 2400, 6) if cell.truth(index).laser_on]
    row("Simulated nozzle", lit, 1000, 15)
    row("DED", ded := frames_in(data / "ded-porosity" / "frames"), 1550, 5)
    print(f"DED with temperatures: {cost_us(ded, temperature='celsius', melting_c=1636):.0f} µs")
    row("Off-axis", frames_in(data / "off-axis-thermal" / "frames"), 1300, 5)
    for clip in sorted((data / "wire-arc-video").glob("*.mp4")):
        row(clip.name, frames_in(clip, 100), 130, 101)
