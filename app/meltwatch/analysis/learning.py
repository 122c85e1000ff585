"""The models of an analysis that is given none. Importing this loads no learning library."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from meltwatch.analysis.planning import Opened
from meltwatch_models.frames import Frame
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
) -> list[str]:
    """Train on recordings that are known to be good, as `train` does; return its warnings."""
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
                    each.found.shown if len(references) > 1 else "",
                    file=None if each.region else reader.place(index)[0],
                    t_s=each.timeline.t_us[index] / 1e6 if each.timeline.fps else None,
                )
                for index in each.spread(max(1, MOST_REFERENCE_FRAMES // len(references)))
            ]
        capture = join_captures([each.capture for each in references])
        training = train(Dataset.of(examples, capture=capture), progress=progress)
        training.save(path)
        training.save_card(path.with_suffix(".html"))
    return training.warnings


def _read(recording: Opened, reader: FileReader, index: int) -> Frame:
    return cropped(reader.frame(index), recording.region)
