"""What every learner does."""

from pathlib import Path
from typing import Any, NamedTuple, Protocol

from meltwatch_models.frames import Floats
from meltwatch_training.arrays import Images, Ints
from meltwatch_training.export.graph import Graph

ABSENT = -30.0
"""The logit of a class that a fit has no frame of."""


class Lesson(NamedTuple):
    """What a learner's `make` is told. Each takes what applies to it."""

    model: str
    rotation_deg: float
    steps: int
    device: str
    weights: Path | None
    shared: dict[Any, Any]
    """Lets learners of one data set reuse each other's work."""


class Evidence(NamedTuple):
    """What a fitted learner makes of n images, before calibration."""

    logits: Floats  # (n, classes), good first
    embedding: Floats  # (n, channels)


class Fitted(Protocol):
    """A trained learner, in Python and as graph operators that compute the same."""

    @property
    def scales_embedding(self) -> bool:
        """Whether the length of its embedding is a novelty as it stands, with no whitening."""

    def predict(self, images: Images) -> Evidence: ...

    def write(self, graph: Graph, image: str) -> tuple[str, str]:
        """Add the operators; return the names of the logits and of the embedding."""


class Learner(Protocol):
    """A way to learn from prepared images."""

    @property
    def rotates(self) -> bool:
        """Whether it turns frames itself as it learns, so that a balancer need only repeat them."""

    def fit(self, images: Images, labels: Ints, classes: int, seed: int) -> Fitted:
        """Learn labels from 0 (good) to `classes` - 1, some of which may be absent.

        With one class, only the embedding has a meaning.
        """
