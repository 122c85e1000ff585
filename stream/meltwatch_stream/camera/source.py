"""A camera as a source of frames that outlives unplugging, silence and restarts."""

import logging
import math
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_models.info import Capture
from meltwatch_stream.camera.configure import CameraSetup
from meltwatch_stream.camera.connection import Connection
from meltwatch_stream.camera.discovery import Camera, CameraAbsentError
from meltwatch_stream.camera.library import DEVICE_ERRORS, reason
from meltwatch_stream.camera.settings import CameraSettings
from meltwatch_stream.sources.sensor import SensorLimits
from meltwatch_stream.sources.source import Batch

LONGEST_WAIT_S = 0.2
"""So that a fault is reported in time, whatever the caller's timeout."""
RETRY_S = 0.5
RETRY_REST = 3
"""Looking for a camera blocks, so each attempt is followed by this many times as long a rest."""

log = logging.getLogger(__name__)


class CameraSource:
    """A GenICam camera, for use from one thread. It starts streaming at the first `take`.

    Raises InputError for a missing producer or a wrong setting. A missing camera is no error:
    batches carry a `fault` until it is there.
    """

    def __init__(self, settings: CameraSettings) -> None:
        self.settings = settings
        self.capture: Capture | None = None
        """As read back from the camera; None until it has been found."""
        self.sensor: SensorLimits | None = None
        self.camera: Camera | None = None
        self.fault: str | None = None
        self._setup: CameraSetup | None = None
        self._connection: Connection | None = None
        self._unsent: Counter[str] = Counter()
        self._failures: Counter[Path] = Counter()
        self._retry_at = 0.0
        self._ending = self._closed = False
        self._connect()

    def take(self, limit: int, timeout_s: float) -> Batch:
        if self._closed:
            raise ValueError("the camera is closed")
        timeout_s = min(timeout_s, LONGEST_WAIT_S)
        batch = Batch()
        if self._ending:
            batch = self._drain(limit)
        elif self._connection is not None:
            batch = self._take(self._connection, limit, timeout_s)
        elif time.monotonic() < self._retry_at:
            time.sleep(timeout_s)
        else:
            try:
                self._connect()
            except InputError as error:
                self.fault = str(error)
        if self._unsent or self.fault:
            batch = replace(batch, lost=self._unsent + Counter(batch.lost), fault=self.fault)
            self._unsent.clear()
        return batch

    def end(self) -> None:
        """Stop the camera at the next `take`. The frames that it had sent still come."""
        self._ending = True

    def reconfigure(self, settings: CameraSettings) -> None:
        """Switch settings. On a MeltwatchError, the old ones stay in force.

        What the new settings leave out goes back to how the camera was found.
        """
        if settings == self.settings:
            return
        if (settings.producers, settings.serial) != (self.settings.producers, self.settings.serial):
            raise InputError("camera.serial and camera.producers cannot change while running")
        if self._connection is None:
            raise CameraAbsentError(f"cannot change the camera's settings now: {self.fault}")
        try:
            self._connection.reconfigure(settings)
        except DEVICE_ERRORS as error:
            self._lose(error)
            raise MeltwatchError(str(self.fault)) from error
        self.settings = settings
        self._adopt(self._connection)

    def close(self) -> None:
        self._closed = True
        self._disconnect()

    def _take(self, connection: Connection, limit: int, timeout_s: float) -> Batch:
        batch = Batch()
        try:
            batch = connection.take(limit, timeout_s)
            if connection.setup is not self._setup:
                self._follow(connection.setup)
            # A fault ends with a frame, not with a reconnect.
            self.fault = None if batch.frames else connection.trouble() or self.fault
            if self.fault and connection.worth_reopening():
                self._disconnect()
        except DEVICE_ERRORS as error:
            self._lose(error)
        return batch

    def _drain(self, limit: int) -> Batch:
        try:
            batch = self._connection.drain(limit) if self._connection else Batch()
        except DEVICE_ERRORS as error:
            self._lose(error)
            batch = Batch()
        return replace(batch, ended=not batch.frames)

    def _connect(self) -> None:
        began = time.monotonic()
        try:
            self._connection = Connection(self.settings, self._unsent, self._failures)
        except CameraAbsentError as error:
            self._failures.clear()  # it was no producer's fault
            self.fault = str(error)
        except DEVICE_ERRORS as error:
            self._lose(error)
        else:
            self._adopt(self._connection)
        finally:
            ended = time.monotonic()
            self._retry_at = ended + max(RETRY_S, RETRY_REST * (ended - began))

    def _adopt(self, connection: Connection) -> None:
        self.camera = connection.camera
        if connection.silence_s == math.inf:
            self.fault = None  # No frame is due that could end it.
        self._follow(connection.setup)

    def _follow(self, setup: CameraSetup) -> None:
        for note in setup.notes:
            if self._setup is None or note not in self._setup.notes:
                log.warning(note)
        self._setup, self.capture, self.sensor = setup, setup.capture, setup.sensor

    def _lose(self, error: Exception) -> None:
        name = f"camera {self.camera}" if self.camera else "the camera"
        self.fault = f"{name} stopped answering ({reason(error)}); check its power and cable"
        self._disconnect()

    def _disconnect(self) -> None:
        if self._connection is not None:
            connection, self._connection = self._connection, None
            connection.close()
