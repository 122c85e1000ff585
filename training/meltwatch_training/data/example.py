"""The unit of a data set."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from meltwatch_models.frames import Frame


@dataclass(frozen=True, slots=True)
class Example:
    """One labelled frame."""

    name: str
    read: Callable[[], Frame]
    """Called from several threads at once."""
    label: str
    group: str = ""
    """Frames of one group (a run, a layer) never lie on both sides of a split."""
    mistake: bool = False
    """A model in production got it wrong. On a defect, CADA counts that as misses."""
    representative: bool = True
    """It was sampled without regard to its score, so it may set thresholds and rates."""
    file: Path | None = None
    """The image file that holds it, if one does."""
    t_s: float | None = None
    """When it was taken, on any one clock. Without this, frames are taken to be consecutive."""
