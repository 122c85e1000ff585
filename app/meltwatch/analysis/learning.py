"""The models of an analysis that is given none. Importing this loads no learning library."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np

from meltwatch.analysis.planning import Opened
from meltwatch_models.frames import Frame
from meltwatch_stream.bands import Band
from meltwatch_stream.measures import SIGNAL
from meltwatch_stream.messages import Context
from meltwatch_stream.review.band_learning import FEWEST_FRAMES, is_counter, signal_band
from meltwatch_stream.sources.replay import cropped
from meltwatch_stream.sources.stored import FileReader
from meltwatch_stream.store.labelling.labels import GOOD

MOST_OWN_FRAMES, MOST_REFERENCE_FRAMES = 600, 10_000


def frames_read(recording: Opened) -> int:
    return len(recording.spread(MOST_OWN_FRAMES))


def own_model(recording: Opened, tick: Callable[[int], None]) -> bytes:
    """A model of what is usual in a recording."""
    from meltwatch_training.recordings import learn_usual

    times_s = {at: recording.timeline.t_us[at] / 1e6 for at in recording.spread(MOST_OWN_FRAMES)}
    with closing(recording.reader.reopened()) as reader:

        def read(index: int) -> Frame:
            tick(1)
            return _read(recording, reader, index)

        return learn_usual(read, times_s, recording.capture).content


def save_reference_model(
    references: Sequence[Opened], path: Path, progress: Callable[[str, int, int], None]
) -> None:
    """Train on recordings that are known to be good, as `train` does, and write its card too."""
    from meltwatch_training.data.dataset import Dataset, join_captures
    from meltwatch_training.data.example import Example
    from meltwatch_training.training import train

    examples = []
    with ExitStack() as stack:
        for each in references:
            reader = stack.enter_context(closing(each.reader.reopened()))
            examples += [
                Example(
                    f"{each.found.shown}, frame {index}",
                    partial(_read, each, reader, index),
                    GOOD,
                    each.found.shown if len(each.reader.files) == 1 or len(references) > 1 else "",
                    file=None if each.region else reader.place(index)[0],
                    t_s=each.timeline.t_us[index] / 1e6 if each.timeline.fps else None,
                )
                for index in each.spread(max(1, MOST_REFERENCE_FRAMES // len(references)))
            ]
        capture = join_captures([each.capture for each in references])
        training = train(Dataset.of(examples, capture=capture), progress=progress)
        training.save(path)
        training.save_card(path.with_suffix(".html"))


def signal_bands(references: Sequence[Opened], hold_s: float) -> dict[str, Band]:
    """For each signal, the band that admits every reference."""
    bands: dict[str, Band] = {}
    for each in references:
        columns = each.timeline.columns
        for column in columns.keys() - Context.__struct_fields__:
            given = np.isfinite(columns[column]) & (columns.get("laser_on", 1) != 0)
            values, t_us = columns[column][given], each.timeline.t_us[given]
            if len(values) >= FEWEST_FRAMES and not is_counter(values):
                starts = np.flatnonzero(np.diff((t_us - t_us[0]) // (1e6 * hold_s))) + 1
                band = signal_band(np.split(values, starts), hold_s, each.found.name)
                bands[SIGNAL + column] = band.with_room_for(bands.get(SIGNAL + column))
    return dict(sorted(bands.items()))


def _read(recording: Opened, reader: FileReader, index: int) -> Frame:
    return cropped(reader.frame(index), recording.region)
