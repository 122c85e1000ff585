"""What the monitor asks of any source of frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from meltwatch_models.frames import Frame
from meltwatch_models.info import Capture
from meltwatch_stream.camera.settings import CameraSettings
from meltwatch_stream.sources.sensor import SensorLimits


@dataclass(frozen=True, slots=True)
class Batch:
    """The frames that were waiting: consecutive, of one size and type, perhaps none."""

    frames: Sequence[Frame] = ()
    """Valid until the next `take`."""
    t_us: Sequence[int] = ()
    """When each frame was taken, in Unix microseconds."""
    lost: Mapping[str, int] = field(default_factory=dict)
    """Frames lost just before these, by cause: `overrun`, `dropped`, `incomplete`, `unreadable`."""
    camera_ids: Sequence[int] | None = None
    camera_t_us: Sequence[int] | None = None
    """The camera's own clock, where it has one."""
    full_scale: float | None = None
    """The value of a saturated pixel, where it is known."""
    context: Sequence[Mapping[str, object]] = ()
    """`context` messages from a source that knows the process, as the simulated cell does."""
    fault: str | None = None
    """Why no frames are coming, and the remedy. Set on every batch while that lasts."""
    ended: bool = False
    """The replay is over, or the source was told to `end`; no frames follow these."""


class Source(Protocol):
    """A camera, or something that imitates one."""

    @property
    def capture(self) -> Capture | None:
        """How the frames are taken, or None while that is unknown."""

    @property
    def sensor(self) -> SensorLimits | None:
        """The regions that it can deliver, or None while that is unknown."""

    def take(self, limit: int, timeout_s: float) -> Batch:
        """Up to `limit` waiting frames. Waits at most `timeout_s` for the first, never for more."""

    def end(self) -> None:
        """Take no new frames. Those taken so far still come, up to a batch that has `ended`."""

    def reconfigure(self, settings: CameraSettings) -> None:
        """Take frames with other camera settings; on an error the old ones stay in force."""

    def close(self) -> None:
        """Release the camera or file."""
