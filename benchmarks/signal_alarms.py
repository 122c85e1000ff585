"""Alarms from learned signal bands on real welds, which have no labels but their start and end.

python -m benchmarks.signal_alarms DATA/arc-weld-thermal

Each weld has set points of its own. So each steady one is cut in halves, and each half is judged
by the bands that `analyze --reference` learns from the other. Then every weld is judged by the
steady ones together, a steady one by the other four.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from meltwatch.analysis.findings import alarm_spans
from meltwatch.analysis.learning import signal_bands
from meltwatch.analysis.planning import Opened, find
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.settings import Settings

END_FRAMES = 25
"""The first and last second count as the arc's start and end."""


def opened(folder):
    (found,) = find(folder)
    return Opened.of(found, None, None)


def halves(weld, scratch):
    frames = np.load(weld / "frames.npy")
    header, *rows = (weld / "signals.csv").read_text().splitlines()
    for part in np.array_split(np.arange(len(frames)), 2):
        (folder := scratch / f"{weld.name}-{part[0]}").mkdir()
        np.save(folder / "frames.npy", frames[part])
        (folder / "signals.csv").write_text("\n".join([header, *(rows[at] for at in part)]))
        yield opened(folder)


def alarms(recording, references):
    """Each alarm's first and last frame, and its measure."""
    settings, timeline = Settings(), recording.timeline
    bands = signal_bands(references, settings.pool.hold_s)
    recipe = Recipe("default", None, 0.5, settings.camera, settings.pool, bands=bands)
    contexts = timeline.contexts(0, len(timeline.t_us), None)
    messages = [
        FrameMessage(1, "", seq, t_us, "unknown", None, None, None, None, 0, context=context)
        for seq, (t_us, context) in enumerate(zip(timeline.t_us.tolist(), contexts, strict=True))
    ]
    spans = alarm_spans([messages], recipe, settings.alarms, timeline)
    return [(each.first, each.last, each.measure) for each in spans]


def by_own_halves(weld, scratch):
    """The signals that alarm at the start and at the end, and the alarms in between."""
    first, second = halves(weld, scratch)
    early, late = alarms(first, [second]), alarms(second, [first])
    ending = second.reader.length - END_FRAMES
    between = [each for each in early if each[0] >= END_FRAMES]
    between += [(a + first.reader.length, b + first.reader.length, name) for a, b, name in late
                if a < ending]  # fmt: skip
    return (
        [name for start, _, name in early if start < END_FRAMES],
        [name for start, _, name in late if start >= ending],
        between,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        for weld in sorted(data.glob("steady/*")):
            print(weld.name, "start: {}; end: {}; between: {}".format(
                *by_own_halves(weld, Path(scratch))))  # fmt: skip
    welds = {weld: opened(weld) for weld in sorted(data.glob("*steady/*"))}
    for weld, recording in welds.items():
        others = [each for at, each in welds.items() if at != weld and at.parent.name == "steady"]
        print(weld.parent.name, weld.name, recording.reader.length, alarms(recording, others))
