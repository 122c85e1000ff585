"""A cell's labelled frames as training examples."""

import logging
import threading
import weakref
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path

from meltwatch_models.frames import Frame
from meltwatch_models.info import Capture
from meltwatch_stream.store import frames as kept
from meltwatch_stream.store import recipes
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.labelling.labelled import (
    LabelledFrame,
    capture_of,
    labelled_frames,
    of_one_setup,
    one_per_finding,
)
from meltwatch_stream.store.labelling.labels import GOOD
from meltwatch_training.data.example import Example
from meltwatch_training.data.views import Views, in_present_view

MOST_PER_GROUP = 60
MOST_SAMPLED_PER_GROUP = 200
MOST_PER_CLASS = 20_000
_ENOUGH_SAMPLED = 20
_ENOUGH_GROUPS = 3

log = logging.getLogger("meltwatch")


def cell_examples(path: Path) -> tuple[list[Example], Capture]:
    """The labelled frames of a data folder's selected recipe, for `train` and `evaluate`."""
    folder = DataFolder(path)
    with folder.reading() as db:
        recipe = recipes.selected(db)
        frames = of_one_setup(list(labelled_frames(db, recipe)), recipe)
    frames, notes = widen_sample(thin(one_per_finding(frames)))
    for note in notes:
        log.warning("%s", note)
    views = Views(folder, max(frames, key=lambda each: each.t_us).model)
    return as_examples(folder, frames, views), capture_of(frames)


def as_examples(folder: DataFolder, frames: list[LabelledFrame], views: Views) -> list[Example]:
    pixels = _Pixels(folder)
    examples = [
        Example(
            f"frame {each.seq} of run {each.run}",
            partial(pixels.read, each.run, each.seq),
            each.label,
            each.group,
            each.mistake,
            each.representative,
            t_s=each.seq / each.fps if each.fps else None,
        )
        for each in frames
    ]
    changes = (views.change(each.model) for each in frames)
    return list(map(in_present_view, examples, changes))


def thin(frames: list[LabelledFrame]) -> list[LabelledFrame]:
    """Keep evenly spaced frames where a fast camera has left thousands of near-copies."""
    frames = _at_most(
        frames,
        lambda each: (each.group, each.label, each.representative),
        lambda each: MOST_SAMPLED_PER_GROUP if each.representative else MOST_PER_GROUP,
    )
    return _at_most(
        frames, lambda each: (each.label, each.representative), lambda _: MOST_PER_CLASS
    )


def widen_sample(
    frames: list[LabelledFrame], has_good: bool = False, has_defects: bool = False
) -> tuple[list[LabelledFrame], list[str]]:
    """Where the labelled random sample is too small, and no other set helps, use every frame."""
    notes = []
    for good, helped, name, effect in (
        (True, has_good, "good", "the threshold and the false-alarm rate"),
        (False, has_defects, "defect", "recall and the scale of the scores"),
    ):
        side = [each for each in frames if (each.label == GOOD) == good]
        sample = [each.group for each in side if each.representative]
        enough = len(sample) >= _ENOUGH_SAMPLED and len(set(sample)) >= _ENOUGH_GROUPS
        if not (helped or enough or len(sample) == len(side)):
            frames = [
                each._replace(representative=True) if (each.label == GOOD) == good else each
                for each in frames
            ]
            notes.append(
                f"The random sample has too few labelled {name} frames ({len(sample)}), so "
                f"{effect} rest on all of them, which lean toward hard frames."
            )
    return frames, notes


def _at_most(
    frames: list[LabelledFrame],
    key: Callable[[LabelledFrame], Hashable],
    most: Callable[[LabelledFrame], int],
) -> list[LabelledFrame]:
    places: dict[Hashable, list[int]] = {}
    for place, frame in enumerate(frames):
        places.setdefault(key(frame), []).append(place)
    chosen: list[int] = []
    for alike in places.values():
        count = min(most(frames[alike[0]]), len(alike))
        chosen += (alike[step * len(alike) // count] for step in range(count))
    return [frames[place] for place in sorted(chosen)]


class _Pixels:
    """One connection for all reads, since opening one takes longer than reading a frame."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._db = folder.reader(any_thread=True)
        weakref.finalize(self, self._db.close)

    def __reduce__(self) -> tuple[object, ...]:
        return _Pixels, (self._folder,)

    def read(self, run: str, seq: int) -> Frame:
        with self._lock:
            return kept.read(self._db, run, seq)
