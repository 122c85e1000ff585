"""How long ago a stream last gave a sign of life."""

from collections import Counter

from meltwatch_stream.clock import steady_us


class Pulse:
    """Its spans end at the last look at the stream, so that a paused monitor blames no camera."""

    def __init__(self) -> None:
        self.bad_streak: Counter[str] = Counter()
        """The unusable buffers since the last good one."""
        self.looked_us = self._good_us = self._heard_us = self._first_bad_us = steady_us()

    @property
    def since_good_s(self) -> float:
        return (self.looked_us - self._good_us) / 1e6

    @property
    def since_any_s(self) -> float:
        return (self.looked_us - self._heard_us) / 1e6

    @property
    def bad_for_s(self) -> float:
        """From the first to the last buffer of `bad_streak`."""
        return (self._heard_us - self._first_bad_us) / 1e6 if self.bad_streak else 0

    def excuse(self) -> None:
        """Until now the camera had no buffer to fill, so its silence does not count."""
        self.looked_us = self._good_us = self._heard_us = steady_us()

    def hear_good(self, now_us: int) -> None:
        self._good_us = self._heard_us = now_us
        self.bad_streak.clear()

    def hear_bad(self, cause: str) -> None:
        self._heard_us = steady_us()
        if not self.bad_streak:
            self._first_bad_us = self._heard_us
        self.bad_streak[cause] += 1
