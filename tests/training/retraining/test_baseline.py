import numpy as np
import pytest

from meltwatch_models.errors import InputError
from meltwatch_stream.simulator import SimulatedCell
from meltwatch_stream.store import models, recipes
from meltwatch_training import TrainSettings, load_dataset, train
from meltwatch_training.retraining import RetrainSettings, retrain
from tests.rig.recorded import record

BUMPED = {"bump": (0.15, -0.1), "bump_at_s": 0}


@pytest.fixture(scope="module")
def model_file(tmp_path_factory, sim_frames):
    path = tmp_path_factory.mktemp("model") / "svm.onnx"
    train(load_dataset(sim_frames), TrainSettings(model="svm", rotation_deg=0)).save(path)
    return path


def active(folder):
    with folder.reading() as db:
        choice = recipes.choice(db)[1]
    return folder.registry.load(choice.model), choice


def flagged(model, small_sim, **view):
    """The shares of good and of plainly defective frames that are flagged in a view."""
    settings = {"seed": 9, "fps": 10, "episodes_per_minute": 30, "severity": (0.9, 1)}
    cell = SimulatedCell(small_sim.model_copy(update=settings | view))
    lit = [index for index in range(400) if cell.truth(index).laser_on]
    flags = model.predict([cell.frame(index) for index in lit]).score >= model.info.threshold
    good = np.array([cell.truth(index).label == "ok" for index in lit])
    return flags[good].mean(), flags[~good].mean()


def test_a_baseline_needs_no_labels_keeps_the_defects_and_outlasts_retraining(
    tmp_path, model_file, small_sim
):
    record(tmp_path, model_file, seconds=30).label_truth()
    cell = record(tmp_path, model_file, 5, "r2", "after", episodes_per_minute=0, **BUMPED)
    before = active(cell.folder)[0]
    assert flagged(before, small_sim, **BUMPED)[0] > 0.9
    usual = flagged(before, small_sim)[0]
    cell.control.set_threshold(0.3)
    assert "% right and " in cell.control.take_baseline()
    model, choice = active(cell.folder)
    assert (choice.threshold, models.entry(cell.folder, model.id).origin) == (0.3, "baseline")
    false, caught = flagged(model, small_sim, **BUMPED)
    assert false < usual + 0.03 < 0.9 < caught

    # The original set and the labels are from before the bump.
    challenger = cell.folder.registry.load(retrain(cell.folder, RetrainSettings()).challenger)
    false, caught = flagged(challenger, small_sim, **BUMPED)
    assert false < usual + 0.03 < 0.9 < caught
    cell.control.roll_back()
    assert active(cell.folder)[0].id == before.id


def test_a_bad_track_or_none_is_refused_as_the_baseline(tmp_path, model_file):
    bad = {"episodes_per_minute": 20, "episode_s": (2.5, 2.5), "severity": (1, 1)}
    cell = record(tmp_path, model_file, seconds=3, **bad)
    with pytest.raises(InputError, match=r"would not pass \d+ of the last 24 frames"):
        cell.control.take_baseline()
    with cell.folder.writing() as db:
        db.execute("DELETE FROM frames WHERE seq > 3")
    with pytest.raises(InputError, match="too few frames of a lit pool"):
        cell.control.take_baseline()
    assert len(cell.folder.registry.ids()) == 1
