import json
import shlex
import subprocess
import sys

import pytest

from meltwatch_models.model import Model
from meltwatch_training import TrainSettings
from tests.rig.commands import meltwatch
from tests.training.pools import write_class_folders

QUICK = ("--model", "polar-forest", "--rotation-deg", 15)


@pytest.fixture
def data(tmp_path):
    return write_class_folders(tmp_path / "Schmelzbäder", ok=40, wide=8)


def test_it_writes_a_model_and_a_card_whose_flags_reproduce_it(data, tmp_path):
    out = tmp_path / "new" / "m.onnx"
    done = meltwatch("train", data, "--out", out, "--model", "mnd", "--seed", 3, "--fps", 200)
    model = Model.load(out)
    assert model.id in done.stdout
    assert "an hour at 200 frames/s" in done.stdout
    assert "too few to support" in done.stderr
    assert model.id in out.with_suffix(".html").read_text("utf-8")
    assert not list(out.parent.glob(".*"))
    flags = shlex.split(TrainSettings(**model.info.card["settings"]).to_flags())
    again = json.loads(meltwatch("train", data, "--out", out, *flags, "--json").stdout)
    assert again["model"] == model.id
    assert again["validation"]["recall"]["total"] == 8


def test_an_unreadable_image_leaves_the_old_model_in_place(data, tmp_path):
    out = tmp_path / "models" / "m.onnx"
    out.parent.mkdir()
    out.write_bytes(b"old")
    (data / "ok" / "frame99.png").write_bytes(b"not a picture")
    assert "frame99.png" in meltwatch("train", data, "--out", out, *QUICK, status=2).stderr
    assert [(path.name, path.read_bytes()) for path in out.parent.iterdir()] == [("m.onnx", b"old")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("missing", "--out", "m.onnx"), "missing does not exist"),
        ((".", "--out", "m.onnx"), "holds no labelled frames"),
        ((".", "--out", "labels.csv"), "ends in .onnx"),
        ((".", "--out", "m.onnx", "--balance", "smoke"), "--balance is smoke"),
    ],
)
def test_wrong_input(tmp_path, arguments, message):
    assert message in meltwatch("train", *arguments, cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_the_forest_needs_no_torch_and_help_no_learning_library(data, tmp_path):
    script = (
        "import sys, meltwatch.commands.train\n"
        "print('sklearn' in sys.modules)\n"
        "from meltwatch_training import TrainSettings, load_dataset, train\n"
        "train(load_dataset(sys.argv[1]), TrainSettings(model='polar-forest'))\n"
        "print('torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, data], text=True)
    assert printed.split() == ["False", "False"]
