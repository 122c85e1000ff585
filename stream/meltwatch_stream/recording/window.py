"""The recent raw frames, in memory."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from meltwatch_models.frames import Frame
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.judging.verdicts import Verdicts

_OVERHEAD_BYTES = 1500  # a frame's message, embedding and array header


@dataclass(slots=True)
class JudgedBatch:
    """One judged batch. Its `frames` become None when the window moves past it."""

    verdicts: Verdicts
    recipe: Recipe
    frames: Sequence[Frame] | None
    size_bytes: int


class Window:
    """The monitor's thread adds; any thread may look."""

    def __init__(self, cap_bytes: int) -> None:
        self._cap_bytes, self._bytes = cap_bytes, 0
        self._batches: deque[JudgedBatch] = deque()

    def add(self, verdicts: Verdicts, recipe: Recipe, frames: Sequence[Frame]) -> JudgedBatch:
        batch = JudgedBatch(
            verdicts, recipe, frames, len(frames) * (frames[0].nbytes + _OVERHEAD_BYTES)
        )
        self._batches.append(batch)
        self._bytes += batch.size_bytes
        while self._bytes > self._cap_bytes and len(self._batches) > 1:
            oldest = self._batches.popleft()
            self._bytes -= oldest.size_bytes
            oldest.frames = None
        return batch

    def newest_first(self) -> Iterator[JudgedBatch]:
        return reversed(self._batches.copy())
