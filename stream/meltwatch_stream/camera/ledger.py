"""The account of one stream: when each frame was taken, and which were lost before it."""

from collections import Counter

from meltwatch_stream.camera.clock import CameraClock
from meltwatch_stream.camera.frame_ids import ids_can_tell, missing_between


class Ledger:
    """Losses are told from frame ids where those can tell, else from time. Times are steady."""

    def __init__(self, fps: float | None, began_us: int) -> None:
        self.ran_dry = False
        """The newest arrival took the last free buffer, so a gap after it is our own doing."""
        self.lost: Counter[str] = Counter()
        """Since the newest arrival, and not yet handed out."""
        self.fps = fps
        self.clock = CameraClock()
        self.frames = 0
        """Taken since the stream began, up to the newest arrival."""
        self._last_id: int | None = None
        self.last_us = began_us
        """When the newest arrival was taken."""
        self._counted = 0  # of the gap since the newest arrival

    @property
    def backed_up(self) -> bool:
        """Whether the frames after the newest arrival found our buffers or the camera's full."""
        return self.ran_dry or self.clock.late_for_us is not None

    def count(self, cause: str, frames: int = 1) -> None:
        self.lost[cause] += frames
        self._counted += frames

    def arrive(self, frame_id: int | None, camera_us: int | None, after_us: int, by_us: int) -> int:
        """Enter a frame that arrived between these times, and return when it was taken."""
        last_id = self._last_id
        if frame_id is not None and last_id is not None and frame_id != last_id + 1:
            elapsed_s = (by_us - self.last_us) / 1e6
            self._count_gap(missing_between(last_id, frame_id, elapsed_s, self.fps))
        if camera_us is not None:
            taken_us = self.clock.place(camera_us, after_us, by_us)
        elif self.fps:
            due_us = self.last_us + int((self._counted + 1) * 1e6 / self.fps)
            taken_us = min(max(due_us, after_us), by_us)
        else:
            taken_us = by_us
        if self.ran_dry and not ids_can_tell(last_id, frame_id, due := self._due_by(taken_us)):
            self._count_gap(due - 1)
        self.frames += self._counted + 1
        self._last_id, self.last_us, self._counted = frame_id, taken_us, 0
        return taken_us

    def count_unseen(self, until_us: int) -> None:
        """Count the frames due since the newest arrival, which no later id will show."""
        if self.frames:
            self._count_gap(self._due_by(until_us))

    def _due_by(self, t_us: int) -> int:
        return round((t_us - self.last_us) * (self.fps or 0) / 1e6)

    def _count_gap(self, frames: int) -> None:
        if frames > self._counted:
            self.count("overrun" if self.backed_up else "dropped", frames - self._counted)
