"""Labelled frames, read only when they are needed."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Frame, length_and_rate
from meltwatch_models.info import Capture
from meltwatch_models.open_files import OpenFiles
from meltwatch_stream.store.folder import DATABASE
from meltwatch_stream.store.labelling.labels import GOOD, MEANS_GOOD, means_good
from meltwatch_training.arrays import Ints, Mask, Names
from meltwatch_training.data.cell_data import cell_examples
from meltwatch_training.data.example import Example
from meltwatch_training.data.labels import list_data

GOOD_NAMES = MEANS_GOOD[:5]
"""The names that messages suggest; the others count too."""
MAX_FRAMES = 1_000_000
MAX_CLASSES = 32


@dataclass(frozen=True)
class Dataset:
    """Examples in capture order. `classes` names the good class, then the kinds of defect."""

    examples: tuple[Example, ...]
    classes: tuple[str, ...]
    capture: Capture
    unlabelled: int = 0
    """How many frames of the source had no label and were left out."""

    @classmethod
    def of(
        cls, examples: Sequence[Example], good: str | None = None, capture: Capture | None = None
    ) -> Self:
        """Gather examples. Letter case is ignored, and all names for good become one class."""
        if len(examples) > MAX_FRAMES:
            raise InputError(f"{len(examples):,} frames are over the limit of {MAX_FRAMES:,}")
        names = {label: class_name(label) for label in {each.label for each in examples}}
        found, wished = set(names.values()), good and class_name(good)
        if wished and wished not in found:
            raise InputError(f"--good is '{good}', but the classes are {_listed(sorted(found))}")
        kinds = sorted(name for name in found if name != wished and not means_good(name))
        if len(kinds) >= MAX_CLASSES:
            raise InputError(
                f"{len(kinds)} kinds of defect are over the limit of {MAX_CLASSES - 1} "
                f"({_listed(kinds)}); check that the labels are class names"
            )
        goods = sorted(found.difference(kinds), key=_preference)
        good_class = wished or next(iter(goods), GOOD)
        renamed = {label: name if name in kinds else good_class for label, name in names.items()}
        examples = [
            each if renamed[each.label] == each.label else replace(each, label=renamed[each.label])
            for each in examples
        ]
        return cls(tuple(examples), (good_class, *kinds), capture or Capture())

    @classmethod
    def from_frames(
        cls,
        frames: Sequence[Frame],
        labels: Sequence[str],
        groups: Sequence[object] | None = None,
        capture: Capture | None = None,
    ) -> Self:
        """A data set of frames that are already in memory."""
        names = [""] * len(frames) if groups is None else [str(group) for group in groups]
        examples = [
            Example(f"frame {index}", partial(np.asarray, frame), str(label), group)
            for index, (frame, label, group) in enumerate(zip(frames, labels, names, strict=True))
        ]
        return cls.of(examples, capture=capture)

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def labels(self) -> Ints:
        """Each frame's index into `classes`: 0 is good."""
        index = {name: number for number, name in enumerate(self.classes)}
        return np.array([index[example.label] for example in self.examples], np.int64)

    @property
    def representative(self) -> Mask:
        return np.array([example.representative for example in self.examples], bool)

    @property
    def groups(self) -> Names:
        """Each frame's given group; empty where it has none."""
        return np.array([example.group for example in self.examples])

    def with_good(self, name: str) -> Self:
        """Take a model's name for its good class as good here too."""
        if name not in self.classes[1:]:
            return self
        return replace(self.of(self.examples, name, self.capture), unlabelled=self.unlabelled)

    def subset(self, which: ArrayLike) -> Self:
        """The examples that a mask or a list of indices picks, with the classes that remain."""
        examples = tuple(self.examples[index] for index in np.arange(len(self))[np.asarray(which)])
        kinds = sorted({example.label for example in examples} - {self.classes[0]})
        return replace(self, examples=examples, classes=(self.classes[0], *kinds))


def load_dataset(*folders: Path | str, good: str | None = None) -> Dataset:
    """List the frames of one or more data folders or recordings. No image is decoded yet."""
    places = list(map(Path, folders))
    plain = [place for place in places if not (place / DATABASE).is_file()]
    listed = dict(zip(plain, list_data(plain, good), strict=True))
    examples: list[Example] = []
    captures, beside, files = [], cache(Capture.beside), cache(OpenFiles)
    for place in places:
        if place not in listed:
            logged, capture = cell_examples(place)
            examples += logged
            captures.append(capture)
            continue
        folder = place if place.is_dir() else place.parent
        # Layer 3 of one build is not layer 3 of another.
        prefix = f"{folder.as_posix()}/" if len(places) > 1 else ""
        captures.append(stated := beside(folder) or Capture())
        for path, label, group in listed[place]:
            name = prefix + path.as_posix().removeprefix(f"{folder.as_posix()}/")
            pages, fps = length_and_rate(path) if label else (0, None)
            capture, group = stated, group and prefix + group
            if pages > 1:
                capture, group = beside(path.parent) or stated, group or name
                captures.append(capture.model_copy(update={"fps": capture.fps or fps}))
            for page in range(pages):
                title = f"{name}, frame {page}" if pages > 1 else name
                read = partial(files(capture.palette).read, path, page)
                examples.append(Example(title, read, label, group, file=path))
    unlabelled = sum(not entry.label for entries in listed.values() for entry in entries)
    return replace(Dataset.of(examples, good, join_captures(captures)), unlabelled=unlabelled)


def join_captures(captures: Sequence[Capture]) -> Capture:
    """What holds for frames from several places. Camera settings must not contradict."""
    camera = {node: value for capture in captures for node, value in capture.camera.items()}
    for capture in captures:
        for node, value in capture.camera.items():
            if camera[node] != value:
                raise InputError(
                    f"the frames were taken with different camera settings ({node} is {value} "
                    f"and {camera[node]}); train one model for each setting"
                )
    palettes = {capture.palette for capture in captures if capture.palette}
    if len(palettes) > 1:
        raise InputError("the frames have different palettes; export them all with one")
    return Capture(
        palette=next(iter(palettes), None),
        simulated=any(capture.simulated for capture in captures),
        fps=max((capture.fps for capture in captures if capture.fps), default=None),
        camera=camera,
    )


def _preference(name: str) -> tuple[int, str]:
    return (*MEANS_GOOD, name).index(name), name


def class_name(label: str) -> str:
    """`OK.` must not become a kind of defect."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(". ") or label


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
