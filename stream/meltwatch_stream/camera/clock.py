"""When a frame was taken: from the camera's clock to the steady one here."""

MAX_DRIFT = 500e-6
"""Crystals differ by 100 ppm at worst."""
JUMP_US = 100_000


class CameraClock:
    """Follows the smallest delay between a camera's timestamp and the frame's arrival."""

    def __init__(self) -> None:
        self._offset_us = 0.0
        self._last_us: int | None = None

    def place(self, camera_us: int, after_us: int, by_us: int) -> int:
        """The steady time of a frame that arrived between `after_us` and `by_us`."""
        most, least = by_us - camera_us, after_us - camera_us
        last_us, self._last_us = self._last_us, camera_us
        in_step = least - JUMP_US < self._offset_us <= most
        if last_us is None or camera_us <= last_us or not in_step:
            self._offset_us = most
        elif self._offset_us < least:
            # Surely later than foretold: a slow transfer, or drift. Only drift is followed,
            # and time spent waiting in a queue is never mistaken for either.
            self._offset_us = min(least, self._offset_us + MAX_DRIFT * (camera_us - last_us))
        return camera_us + round(self._offset_us)
