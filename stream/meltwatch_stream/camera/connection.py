"""A camera from the moment that it is opened until it is closed or lost."""

import math
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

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
    """Methods raise DEVICE_ERRORS once the camera is gone. Losses outlive it, in `unsent`.

    So does `failures`: how often each producer opened the camera but did not get it streaming.
    """

    def __init__(
        self, settings: CameraSettings, unsent: Counter[str], failures: Counter[Path]
    ) -> None:
        self._unsent, self._failures = unsent, failures
        self._acquisition: Acquisition | None = None
        self._probe_at = 0.0
        self._stack = ExitStack()
        self._route, self._acquirer = self._stack.enter_context(open_camera(settings, failures))
        self.camera = self._route.camera
        try:
            self._nodes = Nodes(self._acquirer.remote_device.node_map)
            self._stack.callback(self._nodes.undo)
            self._apply(settings)
        except BaseException as error:
            failures[self._route.producer] += isinstance(error, DEVICE_ERRORS)
            self.close()
            raise

    def take(self, limit: int, timeout_s: float) -> Batch:
        if self._acquisition and self._acquisition.stays_late:
            self._stop()
            self._note(
                f"frames of camera {self.camera} kept arriving late, so its stream was started "
                "afresh; if frames go on being lost, check the link's bandwidth, or set "
                "camera.timestamps = false if the camera's clock runs slow"
            )
        # Not sooner: frames taken while the monitor was still loading would all be lost.
        acquisition = self._acquisition or self._start()
        batch = acquisition.take(limit, timeout_s)
        if acquisition.fps != self.setup.capture.fps:
            self._correct_rate(acquisition.fps)
        return batch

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
                "check its cable and trigger, or allow a longer silence in the settings"
            )
        bad = pulse.bad_streak
        persistent = bad.total() >= SILENT_FRAMES and pulse.bad_for_s > SILENCE_S
        if not (persistent or pulse.since_good_s > self.silence_s):
            return None
        if bad["unreadable"] > bad["incomplete"]:
            return (
                f"camera {self.camera} sends buffers without a readable picture; "
                "turn compression off, and name a pixel format in the settings"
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
        self._settings, self._stated_fps = settings, self.setup.capture.fps
        if caution := self._route.caution:
            self._note(caution)
        self._time_silence()

    def _start(self) -> Acquisition:
        setup = self.setup
        started = Acquisition(self._acquirer, self._nodes, setup.capture.fps, setup.triggered)
        self._acquisition = started
        try:
            started.start(self._settings.buffer_mb, self._settings.timestamps)
        except DEVICE_ERRORS:
            self._failures[self._route.producer] += 1
            raise
        self._failures.clear()
        return started

    def _correct_rate(self, fps: float | None) -> None:
        self.setup = replace(self.setup, capture=self.setup.capture.model_copy(update={"fps": fps}))
        self._time_silence()
        if stated := self._settings.fps or self._stated_fps:
            self._note(
                f"camera {self.camera} does not keep its rate of {stated:g} frames/s, so the "
                "measured one is used; check its frame rate nodes, exposure and bandwidth"
            )

    def _note(self, note: str) -> None:
        if note not in self.setup.notes:
            self.setup = replace(self.setup, notes=(*self.setup.notes, note))

    def _time_silence(self) -> None:
        self.silence_s = self._settings.silence_timeout_s or math.inf
        if self._settings.silence_timeout_s is None and not self.setup.triggered:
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
