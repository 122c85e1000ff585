"""The data objects that the steps of the monitor's loop exchange."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from meltwatch_models.frames import Floats
from meltwatch_models.info import Capture
from meltwatch_stream.judging.optics import View
from meltwatch_stream.messages import AlarmKind, Context, FrameMessage
from meltwatch_stream.sources.source import Batch


class TimedBatch(NamedTuple):
    """A batch, with each frame's time on the process clock and the context in force then."""

    batch: Batch
    capture: Capture | None = None
    first_seq: int = 0
    at_s: Sequence[float] = ()
    contexts: Sequence[Context | None] = ()
    unpaced: bool = False
    """The source waits for the monitor."""
    timed: bool = True
    """`at_s` is the process's own time, which an unpaced replay of unknown rate lacks."""


@dataclass(frozen=True, slots=True)
class Verdicts:
    """What the judge made of one batch."""

    messages: Sequence[FrameMessage] = ()
    at_s: Sequence[float] = ()
    """Each frame's time on the process clock."""
    embedding: Floats | None = None
    problem: tuple[AlarmKind, str] | None = None
    """Why frames could not be judged, if any could not."""
    problem_share: float = 0
    views: Sequence[tuple[int, View]] = ()
    """How the optics stood, each from the frame at that place on."""
