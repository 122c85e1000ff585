import os
from pathlib import Path

import onnx
import pytest
from hypothesis import settings

from meltwatch_models.info import Capture
from meltwatch_models.model import Model
from meltwatch_models.packing import pack
from meltwatch_stream.simulator import SimSettings, write_dataset
from meltwatch_training import TrainSettings, load_dataset, train
from tests.rig.broker import Broker
from tests.rig.listener import Listener
from tests.rig.mosquitto import PROGRAM, Mosquitto

pytest_plugins = ["tests.rig.skipped"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds ded-porosity and the other public data sets."""
    folder = os.environ.get("MELTWATCH_TEST_DATA")
    if not folder:
        pytest.skip("MELTWATCH_TEST_DATA does not name the public data sets")
    return Path(folder).resolve()


@pytest.fixture
def mosquitto(tmp_path):
    """For what only mosquitto can show, such as sessions that outlast a restart."""
    lines = ["allow_anonymous true", "persistence true", f"persistence_location {tmp_path}/"]
    with Mosquitto(tmp_path, *lines) as broker:
        yield broker


@pytest.fixture
def broker(request):
    """`mosquitto` where it is installed, else the embedded broker."""
    if PROGRAM:
        yield request.getfixturevalue("mosquitto")
    else:
        with Broker() as embedded:
            yield embedded


@pytest.fixture
def listener(broker):
    """A client on `broker`, listening to the cell c1."""
    with Listener(broker.url) as listening:
        yield listening


@pytest.fixture(scope="session")
def small_sim():
    """The simulated cell that `sim_model` is trained for."""
    return SimSettings(seed=1, width=64, height=64)


@pytest.fixture(scope="session")
def sim_frames(tmp_path_factory, small_sim):
    """A labelled data set of simulated frames."""
    folder = tmp_path_factory.mktemp("sim") / "frames"
    write_dataset(folder, small_sim, good=600, defects=90)
    return folder


@pytest.fixture(scope="session")
def sim_model(tmp_path_factory, sim_frames):
    """The file of a polar forest trained on `sim_frames`."""
    path = tmp_path_factory.mktemp("model") / "sim.onnx"
    recipe = TrainSettings(model="polar-forest", rotation_deg=15)
    train(load_dataset(sim_frames), recipe).save(path)
    return path


@pytest.fixture(scope="session")
def camera_model(tmp_path_factory, sim_model):
    """`sim_model` without its mark of simulation, so that a camera's frames may be judged by it."""
    info = Model.load(sim_model).info.model_copy(update={"capture": Capture()})
    path = tmp_path_factory.mktemp("model") / "camera.onnx"
    path.write_bytes(pack(onnx.load(sim_model), info))
    return path


@pytest.fixture(scope="session")
def weak_model(tmp_path_factory, sim_frames):
    """The file of a polar forest that has never seen stubbing, and misses most of it."""
    path, dataset = tmp_path_factory.mktemp("model") / "weak.onnx", load_dataset(sim_frames)
    dataset = dataset.subset([each.label != "stubbing" for each in dataset.examples])
    recipe = TrainSettings(model="polar-forest", rotation_deg=15, false_alarm_rate=0.003, folds=2)
    train(dataset, recipe).save(path)
    return path
