"""The card inside a model file: what it was trained on, how, and how well it validated."""

import hashlib
from typing import Self

import numpy as np

from meltwatch_training.figures import Figures, Record
from meltwatch_training.fitting.validation import Validation
from meltwatch_training.settings import TrainSettings

_MOST_DIGESTS = 256


class DataSummary(Record):
    fingerprint: str
    """A digest of the pixels and labels, whatever the files' names and order."""
    frames: dict[str, int]
    groups: list[str]
    grouped_by: str
    digests: list[str]
    """The lowest frame digests: an even sample, by which to recognise the training frames."""

    @classmethod
    def of(cls, validation: Validation) -> Self:
        examples, digests = validation.dataset.examples, validation.survey.digests.tolist()
        lines = sorted(f"{d} {each.label}" for d, each in zip(digests, examples, strict=True))
        counts = np.bincount(validation.labels).tolist()
        return cls(
            fingerprint=hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16],
            frames=dict(zip(validation.dataset.classes, counts, strict=True)),
            groups=list(dict.fromkeys(each.group for each in examples if each.group)),
            grouped_by=validation.grouping.basis,
            digests=sorted(set(digests))[:_MOST_DIGESTS],
        )


class Card(Record):
    """Holds no time or timing, so that the same training gives the same file."""

    data: DataSummary
    settings: TrainSettings
    validation: Figures
    warnings: list[str]
