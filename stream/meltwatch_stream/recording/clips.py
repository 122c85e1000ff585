"""The frames from before to after each alarm."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import takewhile

from meltwatch_stream.recording.window import JudgedBatch, Window
from meltwatch_stream.settings.schema import RecordingSettings

_MARGIN_FRAMES = 2.5


class Clips:
    def __init__(self, settings: RecordingSettings, window: Window) -> None:
        self._settings, self._window = settings, window
        self._asked: deque[tuple[float, float]] = deque(maxlen=1000)
        self._done_s = self._until_s = -math.inf

    def ask(self, first_s: float, last_s: float, fps: float | None) -> None:
        """Cover an episode so far. The monitor's thread asks again as the episode grows."""
        margin_s = max(self._settings.clip_margin_s, _MARGIN_FRAMES / fps if fps else 0)
        last_s = min(last_s, first_s + self._settings.clip_max_s)
        self._asked.append((first_s - margin_s, last_s + margin_s))

    def cut(self, fresh: Sequence[JudgedBatch]) -> Iterator[tuple[JudgedBatch, int]]:
        """The frames that clips still need, from the window and the batches since the last call."""
        batches = {id(batch): batch for batch in fresh}
        while self._asked:
            from_s, until_s = self._asked.popleft()
            if until_s > self._until_s:
                if from_s > self._until_s:  # a clip of its own
                    yield from self._due(batches)
                    self._done_s = from_s
                self._until_s = until_s
        yield from self._due(batches)

    def _due(self, fresh: dict[int, JudgedBatch]) -> Iterator[tuple[JudgedBatch, int]]:
        done_s, until_s = self._done_s, self._until_s
        if done_s >= until_s:
            return
        recent = takewhile(
            lambda batch: batch.verdicts.at_s[-1] > done_s, self._window.newest_first()
        )
        batches = {id(batch): batch for batch in recent} | fresh
        for batch in sorted(batches.values(), key=lambda batch: batch.verdicts.at_s[0]):
            at_s = batch.verdicts.at_s
            for index in range(bisect_right(at_s, done_s), bisect_right(at_s, until_s)):
                yield batch, index
            self._done_s = max(self._done_s, min(at_s[-1], until_s))
