"""A region is checked before it is stored, with or without a monitor."""

from contextlib import closing

import numpy as np
import onnx
import pytest

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Size
from meltwatch_models.model import Model
from meltwatch_models.packing import pack
from meltwatch_stream.camera import CameraSource
from meltwatch_stream.camera.settings import CameraSettings, Region
from meltwatch_stream.control import Control
from meltwatch_stream.sources.sensor import SensorLimits
from meltwatch_stream.store import models, recipes, regions
from meltwatch_stream.store.folder import DataFolder
from tests.producer import ReplayCamera

FITS = Region(x=8, y=8, width=64, height=64)


@pytest.fixture
def folder(tmp_path, sim_model):
    """A stopped cell with 96×80 frames, whose model judges the region `FITS`."""
    made, model = DataFolder(tmp_path / "data", create=True), Model.load(sim_model)
    models.add(made, model, sim_model)
    with made.writing() as db:
        recipes.store(db, "default", recipes.Choice(model.id, region=FITS.model_dump()))
        regions.note_sensor(db, SensorLimits.of_frames(Size(80, 96)))
    return made


def in_force(folder):
    with folder.reading() as db:
        return recipes.choice(db)[1]


@pytest.mark.parametrize(
    ("region", "drop_model", "cause"),
    [
        (Region(x=40, width=64, height=64), False, "outside the whole picture, which is 96×80"),
        (Region(width=96, height=96), True, "outside the whole picture"),
        (Region(width=32, height=32), False, "would be 32×32, but the model was trained on 64×64"),
        (None, False, "would be 96×80"),
    ],
)
def test_a_region_that_would_stop_the_monitor_or_its_judging_is_refused(
    folder, region, drop_model, cause
):
    before = in_force(folder)
    with pytest.raises(InputError, match=cause):
        Control(folder).set_region(region, drop_model)
    assert in_force(folder) == before


def test_the_model_is_set_aside_only_if_it_does_not_fit(folder):
    Control(folder).set_region(Region(width=64, height=64), drop_model=True)
    assert in_force(folder).model
    Control(folder).set_region(None, drop_model=True)
    assert in_force(folder).model is None


def test_a_cameras_steps_and_the_place_that_a_model_knows_are_kept_to(folder, tmp_path, sim_model):
    camera = ReplayCamera(tmp_path / "camera", np.ones((2, 80, 96), np.uint16))
    with closing(CameraSource(CameraSettings(producers=[camera.cti], region=FITS))) as source:
        sensor, capture = source.sensor, source.capture
    assert (sensor.size, sensor.found) == ((80, 96), {"x": 0, "y": 0, "width": 96, "height": 80})
    info = Model.load(sim_model).info.model_copy(update={"capture": capture})
    (tmp_path / "placed.onnx").write_bytes(pack(onnx.load(sim_model), info))
    folder.registry.add(placed := Model.load(tmp_path / "placed.onnx"))
    with folder.writing() as db:
        regions.note_sensor(db, sensor)
    Control(folder).promote(placed.id)
    with pytest.raises(InputError, match="x is 3, but this camera allows 0 or more in steps of"):
        Control(folder).set_region(Region(x=3, width=64, height=64), drop_model=True)
    with pytest.raises(InputError, match="would be at 16, 8, but the model was trained at 8, 8"):
        Control(folder).set_region(Region(x=16, y=8, width=64, height=64))
