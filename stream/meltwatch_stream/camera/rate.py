"""The rate at which a free-running camera really takes frames."""

WINDOW_US = 1_000_000
WINDOW_FRAMES = 10
STEADY = 0.02
"""Two windows in a row must agree this well, so that a pause is not taken for a lower rate."""
MISSTATED = 0.05


class RateMeter:
    """`fps` is the stated rate, until a steady measured one differs from it."""

    def __init__(self, stated_fps: float | None) -> None:
        self.fps = stated_fps
        self._began: tuple[int, int] | None = None
        self._last_fps = 0.0

    def observe(self, frames: int, t_us: int) -> None:
        """The camera had taken `frames`, lost ones included, by `t_us`."""
        self._began = first, first_us = self._began or (frames, t_us)
        if t_us - first_us < WINDOW_US or frames - first < WINDOW_FRAMES:
            return
        measured = (frames - first) * 1e6 / (t_us - first_us)
        steady = abs(self._last_fps / measured - 1) < STEADY
        if steady and abs((self.fps or 0) / measured - 1) > MISSTATED:
            self.fps = float(f"{measured:.4g}")
        self._began, self._last_fps = (frames, t_us), measured
