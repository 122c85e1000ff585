"""A camera from the moment that it is opened until it is closed or lost."""

import math
import time
from collections import Counter
from contextlib import ExitStack, suppress

from meltwatch_models.errors import InputError
from meltwatch_stream.camera.acquisition import Acquisition
from meltwatch_stream.camera.configure import configure
from meltwatch_stream.camera.discovery import open_camera
from meltwatch_stream.camera.library import DEVICE_ERRORS
from meltwatch_stream.camera.nodes import Nodes
from meltwatch_stream.camera.settings import CameraSettings
from meltwatch_stream.sources.source import Batch

SILENCE_S = 1.0
SILENT_FRAMES = 3
PROBE_S = 0.5
REOPEN_AFTER_S = 1.0
"""How long a silent camera is reported before it is opened afresh."""


class Connection:
    """Methods raise DEVICE_ERRORS once the camera is gone. Losses outlive it, in `unsent`."""

    def __init__(self, settings: CameraSettings, unsent: Counter[str]) -> None:
        self._unsent = unsent
        self._acquisition: Acquisition | None = None
        self._probe_at = 0.0
        self._stack = ExitStack()
        self.camera, self._acquirer = self._stack.enter_context(open_camera(settings))
        try:
            self._nodes = Nodes(self._acquirer.remote_device.node_map)
            self._stack.callback(self._nodes.undo)
            self._apply(settings)
        except BaseException:
            self.close()
            raise

    def take(self, limit: int, timeout_s: float) -> Batch:
        if self._acquisition is None:
            # Not sooner: frames taken while the monitor was still loading would all be lost.
            self._acquisition = Acquisition(self._acquirer, self._nodes, self.setup.capture.fps)
            self._acquisition.start(self._settings.buffer_mb)
        return self._acquisition.take(limit, timeout_s)

    def drain(self, limit: int) -> Batch:
        """Stop the camera, and give some of the frames that it had sent, until none is left."""
        if self._acquisition is None:
            return Batch()
        self._acquisition.halt()
        return self._acquisition.take(limit, 0)

    def trouble(self) -> str | None:
        """Why no good frame is coming, if one is overdue."""
        if self._acquisition is None:
            return None
        pulse = self._acquisition.pulse
        if (self.setup.triggered or self.silence_s > SILENCE_S) and pulse.since_any_s > PROBE_S:
            self._probe()
        if pulse.since_any_s > self.silence_s:
            return (
                f"camera {self.camera} is silent: no frame for over {self.silence_s:.3g} s; "
                "check its cable and trigger, or raise camera.silence_timeout_s"
            )
        bad = pulse.bad_streak
        persistent = bad.total() >= SILENT_FRAMES and pulse.bad_for_s > SILENCE_S
        if not (persistent or pulse.since_good_s > self.silence_s):
            return None
        if bad["unreadable"] > bad["incomplete"]:
            return (
                f"camera {self.camera} sends buffers without a readable picture; "
                "turn compression off, and set camera.pixel_format"
            )
        return (
            f"camera {self.camera} sends only incomplete frames; "
            "check the cable, the packet size and the link's bandwidth"
        )

    def worth_reopening(self) -> bool:
        """A free-running camera that sends nothing at all may have restarted behind our back."""
        if self._acquisition is None or self.setup.triggered:
            return False
        return self._acquisition.pulse.since_any_s > self.silence_s + REOPEN_AFTER_S

    def reconfigure(self, settings: CameraSettings) -> None:
        self._stop()
        self._nodes.undo()
        try:
            self._apply(settings)
        except InputError:
            self._nodes.undo()
            self._apply(self._settings)
            raise

    def close(self) -> None:
        """Leave the camera as it was found."""
        self._stop()
        with suppress(*DEVICE_ERRORS):
            self._stack.close()

    def _apply(self, settings: CameraSettings) -> None:
        self.setup = configure(self._nodes, settings)
        self._settings = settings
        self.silence_s = settings.silence_timeout_s or math.inf
        if settings.silence_timeout_s is None and not self.setup.triggered:
            capture = self.setup.capture
            exposure_s = float(capture.camera.get("ExposureTime", 0)) / 1e6
            period_s = max(1 / capture.fps if capture.fps else 0, exposure_s)
            self.silence_s = max(SILENCE_S, SILENT_FRAMES * period_s)

    def _probe(self) -> None:
        """Where silence is normal, only a read shows that the camera has been unplugged."""
        if time.monotonic() >= self._probe_at:
            self._probe_at = time.monotonic() + PROBE_S
            self._nodes.read("Width")

    def _stop(self) -> None:
        if self._acquisition is not None:
            acquisition, self._acquisition = self._acquisition, None
            self._unsent.update(acquisition.stop())
