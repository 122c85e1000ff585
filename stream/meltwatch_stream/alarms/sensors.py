"""Noticing that a signal has stopped."""

from collections.abc import Collection

from meltwatch_stream.messages import FrameMessage

_MISSING_S = 0.5


class MissingSignals:
    """Only frames with the laser on count, since many sensors rest between tracks and jobs."""

    def __init__(self) -> None:
        self.hint: str | None = None
        self._since_s: dict[str, float] = {}

    def observe(self, expected: Collection[str], at_s: float, frame: FrameMessage) -> str | None:
        if frame.verdict == "idle":
            return None
        present = (frame.context and frame.context.signals) or ()
        self._since_s = {
            name: self._since_s.get(name, at_s) for name in expected if name not in present
        }
        names = [name for name, since_s in self._since_s.items() if at_s - since_s >= _MISSING_S]
        self.hint = (
            f"no value comes for the signal {', '.join(sorted(names))}; check the sensor and its "
            "connection"
            if names
            else None
        )
        return self.hint
