import numpy as np
import tifffile

from meltwatch_models.model import Model
from meltwatch_stream.store import models
from meltwatch_stream.store.folder import DataFolder
from meltwatch_training import TrainSettings, load_dataset, train
from meltwatch_training.retraining.original import load_original
from tests.rig.cell import sim_frames_of


def test_every_page_of_a_stack_trains_once_and_reaches_the_data_folder(tmp_path, small_sim):
    good, bad = sim_frames_of(small_sim, "ok", 60), sim_frames_of(small_sim, "dripping", 12)
    for name in ("ok", "dripping"):
        (tmp_path / "data" / name).mkdir(parents=True)
    np.save(tmp_path / "data" / "ok" / "a.npy", good)
    tifffile.imwrite(tmp_path / "data" / "dripping" / "b.tif", bad)
    dataset = load_dataset(tmp_path / "data")
    np.testing.assert_array_equal([each.read() for each in dataset.examples], [*good, *bad])
    train(dataset, TrainSettings(model="polar-forest", rotation_deg=15)).save(tmp_path / "m.onnx")
    folder, model = DataFolder(tmp_path / "cell", create=True), Model.load(tmp_path / "m.onnx")
    models.add(folder, model, tmp_path / "m.onnx")
    assert np.bincount(load_original(folder, model.id).labels).tolist() == [60, 12]
