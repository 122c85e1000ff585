"""The named signals of other sensors: their limits, and each one's latest value."""

import math
from collections.abc import Iterable, Mapping

from meltwatch_stream.messages import MAX_SIGNALS

MAX_SAMPLES_PER_S = 5000
_SAVED_UP = 2 * MAX_SAMPLES_PER_S  # for what a stall of the network has held back


class SignalTrack:
    def __init__(self) -> None:
        self.names: set[str] = set()
        """Those that are mapped, or have come since the job began."""
        self.refused = 0
        self.refusal = ""
        """Why the last of them was."""
        self._mapped: frozenset[str] = frozenset()
        self._latest: dict[str, tuple[float, int, int]] = {}
        self._allowed, self._allowed_us = float(_SAVED_UP), 0

    def reserve(self, names: Iterable[str]) -> None:
        self._mapped = frozenset(names)
        self.names |= self._mapped

    def admit(self, signals: dict[str, float], arrived_us: int) -> dict[str, float]:
        """Those within the limits. The others are counted."""
        earned = max(0, arrived_us - self._allowed_us) * MAX_SAMPLES_PER_S / 1e6
        self._allowed, self._allowed_us = min(self._allowed + earned, _SAVED_UP), arrived_us
        if self._allowed < len(signals):
            self.refused += len(signals)
            self.refusal = f"signals come at over {MAX_SAMPLES_PER_S} values a second in all"
            return {}
        self._allowed -= len(signals)
        if self.names.issuperset(signals):
            return signals
        for name in signals:
            if len(self.names) < MAX_SIGNALS:
                self.names.add(name)
            elif name not in self.names:
                self.refused += 1
                self.refusal = f"the signal {name!r} is past the limit of {MAX_SIGNALS} signals"
        return {name: value for name, value in signals.items() if name in self.names}

    def set(self, signals: Mapping[str, float] | None, t_us: int, until_us: int) -> None:
        """None says that no signal is to be expected any more."""
        if signals is None:
            self._latest, self.names = {}, set(self._mapped)
        for name, value in (signals or {}).items():
            if name not in self._latest or t_us >= self._latest[name][1]:
                self._latest[name] = value, t_us, until_us

    def at(self, t_us: int) -> tuple[dict[str, float] | None, float]:
        """The values that still hold, and the time at which the first of them no longer does."""
        values, end_us = {}, math.inf
        for name, (value, _, until_us) in self._latest.items():
            if until_us >= t_us:
                values[name] = value
                if until_us < end_us:
                    end_us = until_us
        return values or None, end_us + 1

    def forget_stopped(self, t_us: int) -> None:
        for name in [name for name, (*_, until_us) in self._latest.items() if until_us < t_us]:
            del self._latest[name]
            self.names -= {name} - self._mapped

    def shift(self, step_us: int) -> None:
        for name, (value, t_us, until_us) in self._latest.items():
            self._latest[name] = value, t_us + step_us, until_us + step_us
