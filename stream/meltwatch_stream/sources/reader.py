"""What a replay plays: numbered frames from a folder, a video or the simulated cell."""

from collections.abc import Mapping

from meltwatch_models.frames import Frame
from meltwatch_models.info import Capture


class FrameReader:
    """Frames by number. They are asked for in ascending order, and 0 starts over."""

    length: int | None = None
    """How many frames there are; None if they never end."""
    capture: Capture | None = None
    fps: float | None = None
    """The rate at which the frames were taken, where that is known."""
    full_scale: float | None = None
    in_order = True
    """Whether frames are best read one after another, by one thread."""
    is_cropped = False
    """Whether the camera's region has been applied already."""

    def frame(self, index: int) -> Frame:
        """Decode one frame; `InputError` if it is unreadable."""
        raise NotImplementedError

    def name(self, index: int) -> tuple[str, int]:
        """The file that holds a frame, and the frame's number."""
        raise NotImplementedError

    def context(self, indices: range) -> Mapping[int, Mapping[str, object]]:
        """The `context` messages that take effect at some of these frames."""
        return {}

    def close(self) -> None:
        """Release any open file."""
