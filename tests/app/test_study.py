"""`meltwatch study`, as a user runs it."""

import json

import pytest

from tests.rig.commands import meltwatch
from tests.training.pools import write_class_folders


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    return write_class_folders(tmp_path_factory.mktemp("frames"), ok=90, wide=15, faint=10)


def test_train_follows_the_advice_of_a_study(frames, tmp_path):
    study = ("study", "balance", frames, "--out", "s", "--repeats", 1, "--folds", 2, "--jobs", 1)
    printed = meltwatch(*study, cwd=tmp_path)
    assert "CADA ±180°" in printed.stdout
    assert "Running 90 fits" in printed.stderr
    again = meltwatch(*study, "--json", cwd=tmp_path)
    assert "resumed with 10 of 10" in again.stderr
    advice = json.loads(again.stdout)
    flags = ("--settings", advice["files"]["settings"], "--seed", 3, "--augment", "flip", "--json")
    trained = json.loads(meltwatch("train", frames, "--out", "m.onnx", *flags, cwd=tmp_path).stdout)
    expected = advice["recommendation"] | {"seed": 3, "augment": "flip"}
    assert {name: trained["settings"][name] for name in expected} == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("balance", "--rotation-deg", 500), "--rotation-deg is 500.0: Input should be less"),
        (("balance", "--preset", "paper", "--model", "mnd"), "leave out --model"),
        (("balance", "--jobs", 2, "--cluster", "unused"), "does not go with --cluster"),
        (("classifiers", "--model", "svm"), "needs two classifiers"),
        (("classifiers", "--model", "svm", "--model", "svn"), "--model is svn: choose one of"),
        (("augment", "--model", "mnd"), "choose cnn, flaw-cnn or timm:NAME"),
        (("augment", "--hold-out", "crack"), "the kinds of defect are faint, wide"),
    ],
)
def test_wrong_flags_are_explained(frames, tmp_path, arguments, message):
    done = meltwatch("study", *arguments, frames, "--out", tmp_path / "out", status=2)
    assert message in done.stderr
    assert not (tmp_path / "out").exists()
