"""Where the head is between two messages."""

from bisect import bisect_right
from operator import itemgetter

_LONGEST_GAP_US = 1_200_000
_LATE_US = 100_000
_STEP_US = 30_000
"""The shortest step for a speed, since messages without a time may be read in bunches."""
_KEPT_US = 500_000
_time_of = itemgetter(0)


class AxisMotion:
    """A position is interpolated if the next one is known. A live frame is judged before that
    has come, so the head is then taken to go on as it did, until the next one is overdue.
    """

    def __init__(self) -> None:
        self._samples: list[tuple[int, float]] = []

    def add(self, t_us: int, mm: float | None, arrived_us: int) -> None:
        samples = self._samples
        place = bisect_right(samples, t_us, key=_time_of)
        if mm is None:
            del samples[:place]
        elif place and samples[place - 1][0] == t_us:
            samples[place - 1] = t_us, mm
        else:
            samples.insert(place, (t_us, mm))
        while len(samples) > 3 and samples[3][0] < arrived_us - _KEPT_US:
            del samples[0]

    def at(self, t_us: int, said_mm: float | None) -> float | None:
        """The position, or None where `said_mm`, the last one given, is the best there is."""
        samples = self._samples
        place = bisect_right(samples, t_us, key=_time_of)
        if not place or samples[place - 1][1] != said_mm:
            return None
        last_us, last_mm = samples[place - 1]
        if place < len(samples):
            speed = _speed(samples[place - 1], samples[place])
        else:
            speed = self._last_speed(t_us)
        return round(last_mm + speed * (t_us - last_us), 4) if speed else None

    def _last_speed(self, t_us: int) -> float:
        """The slower of two steps, and none at a turn: a jump must not fling the head."""
        points = [self._samples[-1]]
        while len(points) < 3:
            if not (place := bisect_right(self._samples, points[0][0] - _STEP_US, key=_time_of)):
                return 0
            points.insert(0, self._samples[place - 1])
        first, middle, last = points
        steps = _speed(first, middle), _speed(middle, last)
        is_overdue = t_us - last[0] > (last[0] - first[0]) / 2 + _LATE_US
        return 0 if is_overdue or steps[0] * steps[1] <= 0 else min(steps, key=abs)


def _speed(earlier: tuple[int, float], later: tuple[int, float]) -> float:
    gap_us = later[0] - earlier[0]
    return (later[1] - earlier[1]) / gap_us if gap_us <= _LONGEST_GAP_US else 0
