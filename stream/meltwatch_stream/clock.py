"""Unix time, steady time, and process time: what holds, windows and timeouts are measured in."""

import time
from collections.abc import Sequence

MAX_LAG_S = 0.25
"""A live source drops, as `overrun`, the frames that have waited longer than this."""

_STEP_US = 500_000


def now_us() -> int:
    return time.time_ns() // 1000


def steady_us() -> int:
    # Not time.monotonic, which ticks in 16 ms steps on Windows before Python 3.13.
    return time.perf_counter_ns() // 1000


class UnixClock:
    """The difference between Unix time and steady time. It follows a step at once."""

    def __init__(self) -> None:
        self._jitter_us = 200 + 2e6 * time.get_clock_info("time").resolution
        self._offset_us = now_us() - steady_us()

    def offset_us(self) -> int:
        before, unix, after = steady_us(), now_us(), steady_us()
        # A wide margin between the readings means that this thread was paused, not a step.
        if not unix - after - self._jitter_us < self._offset_us < unix - before + self._jitter_us:
            self._offset_us = unix - after
        return self._offset_us


class ProcessClock:
    """Seconds that never step with the wall clock.

    An unpaced replay runs on its frames' own time instead, so that its alarms do not depend on
    how fast the machine is: on a recording's times from `started_us`, or on a known rate.
    """

    def __init__(self, replayed_fps: float | None = None, started_us: int | None = None) -> None:
        self._fps, self._started_us = replayed_fps, started_us
        self._last_s = 0.0
        self._unix = UnixClock()
        self._offset_us = self._unix.offset_us()

    def frame_times(self, first_seq: int, t_us: Sequence[int]) -> list[float]:
        if self._started_us is not None:
            at_s = [(each - self._started_us) / 1e6 for each in t_us]
        elif self._fps:
            at_s = [seq / self._fps for seq in range(first_seq, first_seq + len(t_us))]
        else:
            age_s = min(max(0.0, (now_us() - t_us[-1]) / 1e6), 2 * MAX_LAG_S)
            zero_s = time.perf_counter() - age_s - t_us[-1] / 1e6
            at_s = [zero_s + each / 1e6 for each in t_us]
        self._last_s = at_s[-1]
        return at_s

    def now_s(self) -> float:
        return self._last_s if self._fps or self._started_us is not None else time.perf_counter()

    def now_us(self) -> int:
        """The Unix time on the frames' clock."""
        return (
            now_us() if self._started_us is None else self._started_us + round(self._last_s * 1e6)
        )

    def wall_step_us(self) -> int:
        """How far the wall clock was set since the last call, or 0."""
        before_us, self._offset_us = self._offset_us, self._unix.offset_us()
        step_us = self._offset_us - before_us
        return step_us if abs(step_us) > _STEP_US else 0
