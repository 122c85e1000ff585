import numpy as np
import pytest

from tests.producer import ReplayCamera
from tests.rig.cell import sim_frames_of


@pytest.fixture(scope="session")
def good_frames(small_sim):
    return sim_frames_of(small_sim, "ok", 200)


@pytest.fixture(scope="session")
def bad_frames(small_sim):
    return sim_frames_of(small_sim, "dripping", 60)


@pytest.fixture(scope="session")
def episodic_frames(good_frames, bad_frames):
    """At 200 frames/s, a dripping episode in every second."""
    return np.concatenate([good_frames[:140], bad_frames])


@pytest.fixture
def camera_cell(tmp_path, camera_model):
    """Make a GenTL camera that shows `frames`, and the settings of a cell that uses it."""

    def make(frames, fps=200, more=""):
        camera = ReplayCamera(tmp_path / "camera", frames, fps=fps)
        settings = (
            f"model = '{camera_model}'\ncamera.producers = ['{camera.cti}']\nalarms.clear_s = 0.2\n"
        )
        return camera, settings + more

    return make
