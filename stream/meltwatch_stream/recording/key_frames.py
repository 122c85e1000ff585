"""An alarm's key frames: its first, and the one that scored highest."""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from meltwatch_models.frames import Frame
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.recording.window import Window

_HELD_S = 1.0
"""A peak waits this long for a higher one."""
_EPISODES = 32


@dataclass(slots=True)
class _Episode:
    seen_s: float
    peak_score: float | None = None
    held: tuple[FrameMessage, Frame] | None = None
    held_s: float = 0


class KeyFrames:
    def __init__(self, window: Window) -> None:
        self._window = window
        self._asked: deque[tuple[float, float]] = deque(maxlen=1000)
        self._episodes: dict[float, _Episode] = {}

    def ask(self, first_s: float, last_s: float) -> None:
        """The monitor's thread asks again as the episode grows."""
        self._asked.append((first_s, last_s))

    def choose(self, now_s: float) -> Iterator[tuple[FrameMessage, Frame]]:
        asked = dict(self._asked.popleft() for _ in range(len(self._asked)))
        for first_s, last_s in asked.items():
            yield from self._follow(self._episodes.setdefault(first_s, _Episode(first_s)), last_s)
        for first_s, episode in list(self._episodes.items()):
            if forgotten := len(self._episodes) > _EPISODES:
                del self._episodes[first_s]
            if episode.held and (forgotten or now_s - episode.held_s > _HELD_S):
                held, episode.held = episode.held, None
                yield held

    def _follow(self, episode: _Episode, last_s: float) -> Iterator[tuple[FrameMessage, Frame]]:
        from_s, episode.seen_s = episode.seen_s, last_s
        newest = self._window.newest_first()
        for batch in reversed([*takewhile(lambda each: each.verdicts.at_s[-1] >= from_s, newest)]):
            at_s, messages, frames = batch.verdicts.at_s, batch.verdicts.messages, batch.frames
            for index in range(bisect_left(at_s, from_s), bisect_right(at_s, last_s)):
                if frames is None:
                    break
                message = messages[index]
                score = -math.inf if message.score is None else message.score
                if episode.peak_score is None:
                    episode.peak_score = score
                    yield message, frames[index]
                elif score > episode.peak_score:
                    episode.peak_score, episode.held_s = score, at_s[index]
                    episode.held = message, frames[index]
