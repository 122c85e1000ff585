import pickle

import numpy as np
import tifffile

from meltwatch_models.model import Model
from meltwatch_stream.scoring import score_frames
from meltwatch_stream.store import models
from meltwatch_stream.store.folder import DataFolder
from meltwatch_training import TrainSettings, load_dataset, train
from meltwatch_training.data.survey import frame_digest, survey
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


def test_a_tiff_is_not_opened_anew_for_each_page(tmp_path, small_sim, sim_model, monkeypatch):
    frames, model, opened = sim_frames_of(small_sim, "ok", 200), Model.load(sim_model), []
    (tmp_path / "ok").mkdir()
    tifffile.imwrite(tmp_path / "ok" / "a.tif", frames)
    monkeypatch.setattr("meltwatch_models.threaded._WORTH_A_THREAD_S", 0)
    open_tiff = tifffile.TiffFile
    monkeypatch.setattr(tifffile, "TiffFile", lambda path: opened.append(path) or open_tiff(path))
    dataset = load_dataset(tmp_path)
    assert survey(dataset, [32]).digests.tolist() == list(map(frame_digest, frames))
    scores = [each.score for each in score_frames(model, tmp_path)]
    np.testing.assert_allclose(scores, model.predict(frames).score, atol=1e-5)
    assert len(opened) < 10
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(dataset)).examples[7].read(), frames[7])
