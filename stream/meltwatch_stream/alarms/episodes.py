"""One alarm per episode of flagged frames."""

from collections import Counter, deque
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.alarms.rule import EvidenceRule
from meltwatch_stream.messages import AlarmKind, FrameMessage

_CALM_FRAMES = 2.5
_MOST_REMEMBERED = 10_000
_STAYS, _ROUNDING = 0.9, 1e-9

Flags: TypeAlias = deque[tuple[float, FrameMessage]]


class Trigger(Protocol):
    """Decides when flags make an alarm. Less than raises it keeps it up.

    Stray flags alone do not, or a fast camera's alarm would never clear.
    """

    recent: Flags
    """The flags that count at present."""

    def add(self, at_s: float, frame: FrameMessage, weight: float, active: bool) -> bool: ...


class FlagCount:
    """So many flags within a time, whatever their weight; half as many keep the alarm up."""

    def __init__(self) -> None:
        self.recent: Flags = deque()
        self.use(1, 0)

    def use(self, flags: int, window_s: float) -> None:
        self.recent, self._flags, self._window_s = deque(self.recent, flags), flags, window_s

    def add(self, at_s: float, frame: FrameMessage, weight: float, active: bool) -> bool:
        self.recent.append((at_s, frame))
        needed = (self._flags + 1) // 2 if active else self._flags
        return len(self.recent) >= needed and at_s - self.recent[-needed][0] < self._window_s


class EvidenceSum:
    """The flags' weights add up and drain away; 1 is an alarm."""

    def __init__(self) -> None:
        self.recent: Flags = deque(maxlen=_MOST_REMEMBERED)
        self.rule: EvidenceRule | None = None
        self._sum = 0.0

    def add(self, at_s: float, frame: FrameMessage, weight: float, active: bool) -> bool:
        if (rule := self.rule) is None:
            return False
        if self.recent:
            last_s, last = self.recent[-1]
            frames = round((at_s - last_s) * rule.fps) if rule.fps else frame.seq - last.seq
            self._sum -= max(frames - 1, 0) * rule.drain_per_frame
        if self._sum <= 0 or not self.recent:
            self._sum = 0
            self.recent.clear()
        self._sum = min(self._sum + weight - rule.drain_per_frame, 1)
        self.recent.append((at_s, frame))
        return self._sum + _ROUNDING >= (_STAYS if active else 1)


class Episodes:
    def __init__(
        self,
        kind: AlarmKind,
        trigger: Trigger,
        book: AlarmBook,
        clear_s: float,
        hint: Callable[[FrameMessage, str | None], str],
        clip: Callable[[float, float], None],
        measure: str | None = None,
    ) -> None:
        self._measure = measure
        self._kind, self._book, self._clear_s, self._hint = kind, book, clear_s, hint
        self._trigger, self._clip, self._first_s, self._calm_s = trigger, clip, 0.0, clear_s
        self._held_s: float | None = None
        self._classes: Counter[str | None] = Counter()
        self._peak: float | None = None

    def use(self, fps: float | None) -> None:
        self._calm_s = max(self._clear_s, _CALM_FRAMES / fps if fps else 0)

    def flag(self, at_s: float, frame: FrameMessage, weight: float = 1) -> None:
        self._expire(at_s)
        active = self._held_s is not None
        if not self._trigger.add(at_s, frame, weight, active):
            return
        if active:
            self._extend(at_s, frame)
        else:
            self._raise(self._trigger.recent)

    def _raise(self, recent: Flags) -> None:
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
            self._trigger.recent.clear()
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
            "measure": self._measure,
            "last_seq": self._last.seq,
            "last_us": self._last.t_us,
            "peak_score": self._peak,
            "defect_class": defect_class,
            "hint": self._hint(self._last, defect_class),
        }
