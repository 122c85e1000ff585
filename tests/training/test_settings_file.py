from pathlib import Path

import pytest

from meltwatch_models.errors import InputError
from meltwatch_training import TrainSettings
from meltwatch_training.settings_file import load_train_settings, to_toml


@pytest.fixture
def load(tmp_path):
    def load(text, **flags):
        (tmp_path / "train.toml").write_bytes(text.encode())
        return load_train_settings(tmp_path / "train.toml", **flags)

    return load


def test_written_settings_are_read_back(load, tmp_path):
    weights = tmp_path / 'Gewichte "größer" \\ 重み'
    settings = TrainSettings(balance="cos", augment="mls, Flip", rotation_deg=7.5, weights=weights)
    assert load(to_toml(settings)) == settings
    assert settings.augment == "flip,mls"


def test_relative_weights_are_found_from_the_studys_folder(load):
    assert load(to_toml(TrainSettings(weights="nets"))).weights == Path.cwd() / "nets"


def test_flags_win_and_one_aim_replaces_the_other(load):
    settings = load('balance = "ros"\nseed = 4\nmin_recall = 0.9', seed=5, false_alarm_rate=0.1)
    assert settings == TrainSettings(balance="ros", seed=5, false_alarm_rate=0.1)


def test_a_file_typed_on_windows_with_the_flags_names(load, tmp_path):
    settings = load("\ufeffRotation-Deg = 30\r\n\r\nweights = 'nets'\r\naugment = ['mls', 'blur']")
    assert settings == TrainSettings(rotation_deg=30, weights=tmp_path / "nets", augment="blur,mls")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("balanse = 'ros'", "balanse is not a setting of train; did you mean balance"),
        ("balance = 'smot'", "train.toml: .*smote"),
        ("augment = 'flipp'", "did you mean flip"),
        ("augment = 3", "train.toml: .*augment is 3"),
        ("rotation_deg = 7,5", "decimal point"),
    ],
)
def test_a_wrong_file_is_explained(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_a_missing_file_says_where_one_comes_from(tmp_path):
    with pytest.raises(InputError, match="meltwatch study"):
        load_train_settings(tmp_path / "none.toml")
