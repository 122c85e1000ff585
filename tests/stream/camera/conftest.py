import itertools
from contextlib import ExitStack, closing

import pytest

from meltwatch_stream.camera import CameraSettings, CameraSource
from tests.producer import ReplayCamera
from tests.stream.camera.watching import FRAMES, Watch


@pytest.fixture
def replay(tmp_path):
    """Makes replay cameras, with serials R1, R2 and so on."""
    serials = itertools.count(1)

    def make(frames=FRAMES, **options):
        serial = next(serials)
        return ReplayCamera(tmp_path / f"camera{serial}", frames, serial=serial, **options)

    return make


@pytest.fixture
def watch():
    """Opens a source on a producer file, and closes it after the test."""
    with ExitStack() as stack:

        def start(*producers, **settings):
            source = CameraSource(CameraSettings(producers=producers, **settings))
            return Watch(stack.enter_context(closing(source)))

        yield start


@pytest.fixture
def patient(monkeypatch):
    """No overrun, however long a loaded machine pauses the test."""
    monkeypatch.setattr("meltwatch_stream.camera.acquisition.MAX_LAG_S", 60)
