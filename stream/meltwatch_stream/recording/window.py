"""The recent raw frames, in memory."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from meltwatch_models.frames import Frame
from meltwatch_stream.judging.verdicts import Verdicts
from meltwatch_stream.recipe import Recipe

_OVERHEAD_BYTES = 1500  # a frame's message, embedding and array header


@dataclass(slots=True)
class Take:
    """One judged batch. Its `frames` become None when the window moves past it."""

    verdicts: Verdicts
    recipe: Recipe
    frames: Sequence[Frame] | None
    size_bytes: int


class Window:
    """The monitor's thread adds; any thread may look."""

    def __init__(self, cap_bytes: int) -> None:
        self._cap_bytes, self._bytes = cap_bytes, 0
        self._takes: deque[Take] = deque()

    def add(self, verdicts: Verdicts, recipe: Recipe, frames: Sequence[Frame]) -> Take:
        take = Take(verdicts, recipe, frames, len(frames) * (frames[0].nbytes + _OVERHEAD_BYTES))
        self._takes.append(take)
        self._bytes += take.size_bytes
        while self._bytes > self._cap_bytes and len(self._takes) > 1:
            oldest = self._takes.popleft()
            self._bytes -= oldest.size_bytes
            oldest.frames = None
        return take

    def newest_first(self) -> Iterator[Take]:
        return reversed(self._takes.copy())
