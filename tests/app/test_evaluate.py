import json

import numpy as np
import pytest

from meltwatch_models.errors import InputError
from meltwatch_models.model import Model
from meltwatch_training import Dataset, evaluate, load_dataset, train
from tests.rig.commands import meltwatch
from tests.training.pools import FOREST, pool_dataset, pools, write_class_folders

TRAINED_ON = pool_dataset(ok=60, wide=10)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.onnx"
    train(TRAINED_ON, FOREST).save(path)
    return path


def test_the_figures_are_those_of_the_models_own_scores(model, tmp_path):
    data = write_class_folders(tmp_path, seed=5, ok=30, wide=6, faint=6)
    result = json.loads(meltwatch("evaluate", model, data, "--json").stdout)
    dataset, loaded = load_dataset(data), Model.load(model)
    scores = loaded.predict([each.read() for each in dataset.examples]).score
    flagged = scores >= loaded.info.threshold
    assert result["recall"]["count"] == flagged[dataset.labels > 0].sum()
    assert result["false_alarm_rate"]["count"] == flagged[dataset.labels == 0].sum()
    assert result["confusion"]["wide"]["wide"]["count"] == 6
    assert [warning[:32] for warning in result["warnings"]] == ["The model has no class for faint"]


def test_good_frames_alone_give_a_false_alarm_rate(model, tmp_path):
    printed = meltwatch("evaluate", model, write_class_folders(tmp_path, seed=5, ok=20)).stdout
    assert "False alarms" in printed
    assert "Recall" not in printed


def test_testing_on_training_frames_is_called_out(model):
    warnings = evaluate(Model.load(model), TRAINED_ON.subset(np.arange(20))).warnings
    assert "trained on some of these frames" in warnings[0]


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (pools(["ok"], (48, 48)), "48×48"),
        ((pools(["ok"]) // 16).astype(np.uint8), "8-bit"),
        (pools(["ok"]) * 16, "peak"),
    ],
)
def test_frames_that_do_not_fit_are_refused_by_name(model, frames, message):
    with pytest.raises(InputError, match=f"frame 0: .*{message}"):
        evaluate(Model.load(model), Dataset.from_frames(frames, ["ok"]))


def test_a_damaged_model(model, tmp_path):
    (tmp_path / "m.onnx").write_bytes(model.read_bytes()[:500])
    assert "damaged" in meltwatch("evaluate", tmp_path / "m.onnx", tmp_path, status=2).stderr
