"""One alarm per episode of flagged frames."""

from collections import Counter, deque
from collections.abc import Callable
from typing import Any, Self

from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.messages import AlarmKind, AlarmRule, FrameMessage

_CALM_FRAMES = 2.5


class _Count:
    """The latest flags, held against one rule."""

    def __init__(self) -> None:
        self.recent: deque[tuple[float, FrameMessage]] = deque(maxlen=0)
        self._rule: AlarmRule | None = None

    def use(self, rule: AlarmRule | None) -> None:
        self._rule, self.recent = rule, deque(self.recent, maxlen=rule.flags if rule else 0)

    def count(self, at_s: float, frame: FrameMessage, active: bool) -> Self | None:
        """Add a flag, and return this count if its rule is now met."""
        if self._rule is None:
            return None
        self.recent.append((at_s, frame))
        needed = (self._rule.flags + 1) // 2 if active else self._rule.flags
        met = len(self.recent) >= needed and at_s - self.recent[-needed][0] < self._rule.window_s
        return self if met else None


class Episodes:
    """Raises when a rule's flags fall within its window; half as many keep the alarm up.

    Stray flags alone do not, or a fast camera's alarm would never clear.
    """

    def __init__(
        self,
        kind: AlarmKind,
        book: AlarmBook,
        clear_s: float,
        hint: Callable[[FrameMessage, str | None], str],
        clip: Callable[[float, float], None],
    ) -> None:
        self._kind, self._book, self._clear_s, self._hint = kind, book, clear_s, hint
        self._clip, self._first_s = clip, 0.0
        self._fast, self._slow, self._calm_s = _Count(), _Count(), clear_s
        self._held_s: float | None = None
        self._classes: Counter[str | None] = Counter()
        self._peak: float | None = None

    def use(self, fps: float | None, rule: AlarmRule, slow: AlarmRule | None = None) -> None:
        self._calm_s = max(self._clear_s, _CALM_FRAMES / fps if fps else 0)
        self._fast.use(rule)
        self._slow.use(slow)

    def flag(self, at_s: float, frame: FrameMessage) -> None:
        self._expire(at_s)
        active = self._held_s is not None
        met = self._fast.count(at_s, frame, active) or self._slow.count(at_s, frame, active)
        if not met:
            return
        if active:
            self._extend(at_s, frame)
        else:
            self._raise(met.recent)
        if met is self._fast:
            self._slow.recent.clear()  # or these flags would hold the alarm up long after

    def _raise(self, recent: deque[tuple[float, FrameMessage]]) -> None:
        self._classes, self._peak = Counter(), None
        for flagged in recent:
            self._extend(*flagged)
        self._first_s, first = recent[0]
        self._book.raise_alarm(
            self._kind,
            first_seq=first.seq,
            first_us=first.t_us,
            model=first.model,
            context=first.context,
            **self._so_far(),
        )

    def review(self, now_s: float) -> None:
        if self._held_s is not None:
            self._clip(self._first_s, self._held_s)
        self._expire(now_s)

    def _expire(self, now_s: float) -> None:
        if self._held_s is not None and now_s - self._held_s > self._calm_s:
            self._clip(self._first_s, self._held_s)
            self._held_s = None
            self._slow.recent.clear()
            self._book.clear(self._kind, **self._so_far())

    def _extend(self, at_s: float, frame: FrameMessage) -> None:
        self._held_s, self._last = at_s, frame
        if self._kind == "defect":
            self._classes[frame.kind] += 1
        if frame.score is not None and frame.score > (self._peak or -1):
            self._peak = frame.score

    def _so_far(self) -> dict[str, Any]:
        defect_class = self._classes.most_common(1)[0][0] if self._classes else None
        return {
            "last_seq": self._last.seq,
            "last_us": self._last.t_us,
            "peak_score": self._peak,
            "defect_class": defect_class,
            "hint": self._hint(self._last, defect_class),
        }
