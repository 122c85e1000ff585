"""When a frame was taken: from the camera's clock to the steady one here."""

MAX_DRIFT = 500e-6
"""Crystals differ by 100 ppm at worst."""
LATE_US = 100_000
"""A frame that took this much longer than the quickest to arrive has waited in the camera."""


class CameraClock:
    """Follows the smallest delay between a camera's timestamp and the frame's arrival.

    A clock that paused looks just like frames that waited in the camera's memory. Both count as
    late, since a stale frame must never pass for a fresh one; a new stream ends both.
    """

    def __init__(self) -> None:
        self.late_for_us: int | None = None
        """From the first to the newest arrival of an unbroken run of late frames."""
        self._offset_us = 0.0
        self._last_us: int | None = None
        self._late_since_us = 0

    def place(self, camera_us: int, after_us: int, by_us: int) -> int:
        """The steady time of a frame that arrived between `after_us` and `by_us`."""
        most, least = by_us - camera_us, after_us - camera_us
        last_us, self._last_us = self._last_us, camera_us
        if last_us is None or camera_us <= last_us or self._offset_us > most:
            self._offset_us = most
        elif self._offset_us < least:
            # Surely later than foretold: a slow transfer, or drift. Only drift is followed,
            # and time spent waiting in a queue is never mistaken for either.
            self._offset_us = min(least, self._offset_us + MAX_DRIFT * (camera_us - last_us))
        if least - self._offset_us < LATE_US:
            self.late_for_us = None
        else:
            if self.late_for_us is None:
                self._late_since_us = by_us
            self.late_for_us = by_us - self._late_since_us
        return camera_us + round(self._offset_us)
