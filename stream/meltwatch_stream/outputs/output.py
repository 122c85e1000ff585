"""What the monitor asks of anything that takes its verdicts."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from meltwatch_models.frames import Frame
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.judging.verdicts import Verdicts


class Results(NamedTuple):
    """One judged batch, of at least one frame. All outputs share it, so none may change it."""

    frames: Sequence[Frame]
    """A camera's frames are valid only during `send`."""
    verdicts: Verdicts
    payloads: Sequence[bytes]
    """Each verdict's `frame` message, as JSON."""
    recipe: Recipe


class Output(Protocol):
    """Only the loop's thread calls these. A subclass need write only `send`."""

    def start(self) -> None:
        """Start any thread and open any file; the constructor does neither."""
        return

    def send(self, results: Results) -> None:
        """Neither wait nor raise: what cannot be taken now is dropped and counted."""

    def is_behind(self) -> bool:
        """Whether a source that can wait should, so that nothing is dropped."""
        return False

    def close(self) -> None:
        """Finish with what was sent, and end what `start` began."""
        return
