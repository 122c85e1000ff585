"""The one data object that the monitor's parts exchange."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from meltwatch_models.frames import Floats
from meltwatch_stream.messages import AlarmKind, FrameMessage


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


def published(values: Floats) -> list[float]:
    """Six decimals: enough for any threshold, and a third of the characters."""
    rounded: list[float] = values.astype(np.float64).round(6).tolist()
    return rounded
