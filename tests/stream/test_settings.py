import re
import tomllib
from pathlib import Path

import pytest

from meltwatch_models.errors import InputError
from meltwatch_stream.settings import Settings, load_settings
from meltwatch_stream.settings.template import settings_template


@pytest.fixture
def load(tmp_path):
    def loaded(text, encoding="utf-8", **flags):
        (tmp_path / "cell.toml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "cell.toml", **flags)

    return loaded


def test_flags_override_the_environment_which_overrides_the_file(load, monkeypatch):
    monkeypatch.setenv("MELTWATCH_CELL", "env")
    monkeypatch.setenv("MELTWATCH_LOOP", "2")
    monkeypatch.setenv("MELTWATCH_MQTT__USERNAME", "env")
    text = 'cell = "file"\nloop = 3\nfps = 9\n[mqtt]\nusername = "file"\nprefix = "site/a"'
    settings = load(text, cell="flag", fps=None)
    assert (settings.cell, settings.loop, settings.fps) == ("flag", 2, 9)
    assert (settings.mqtt.username, settings.mqtt.prefix) == ("env", "site/a")


def test_a_file_saved_by_notepad_is_read_and_paths_count_from_its_folder(load, tmp_path):
    settings = load('source = "frames"\r\n[recipes.a]\r\nmodel = "m.onnx"\r\n', "utf-8-sig")
    assert Path(settings.source) == tmp_path / "frames"
    assert settings.recipes["a"].model == tmp_path / "m.onnx"


def test_a_recipe_lies_over_the_cells_own_settings(load):
    settings = load(
        "[camera]\ngain_db = 2\nexposure_us = 50\nnodes.A = 1\n"
        "[recipes.thin]\ncamera.exposure_us = 90\ncamera.nodes.B = 2"
    )
    camera = settings.all_recipes()["thin"].camera
    assert (camera.gain_db, camera.exposure_us, camera.nodes) == (2, 90, {"A": 1, "B": 2})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[camera]\nexposure = 1",
            "camera.exposure is not a setting; did you mean camera.exposure_us?",
        ),
        ("[Camera]\nfps = 1", "did you mean camera?"),
        ("mm_per_px = 1", "did you mean pool.mm_per_px?"),
        ("[recipes.a]\ntreshold = 1", "did you mean recipes.a.threshold?"),
        ("threshold = 7", "cell.toml: threshold is 7, but should be less than or equal to 1"),
        ("threshold = nan", "threshold is nan"),
        ("threshold = 0,5", "line 1"),
        ('model = "C:\\Users\\m.onnx"', "single ones"),
        ("pool.width = [3, 2]", "[lowest, highest]"),
        ('fps = "fast"', "fps is 'fast'"),
        ('broker = "http://host"', "mqtt://HOST:PORT"),
        ('broker = "mqtt://host:99999"', "broker"),
        ('source = ""', "name genicam, sim"),
        ('mqtt.prefix = "a/#"', "mqtt.prefix"),
        *((f'cell = "{name}"', "topic level") for name in ("a/b", "a+", "#", "..", "a\\u0000")),
    ],
)
def test_a_wrong_setting_is_named(load, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(text)


@pytest.mark.parametrize("text", ['broker = "mqtt://me:s3cret@host"', 'mqtt.password = "s3cret"'])
def test_a_password_is_refused_and_not_repeated(load, text):
    with pytest.raises(InputError, match="password_file") as refusal:
        load(text)
    assert "s3cret" not in str(refusal.value)


def test_genicam_may_be_spelled_as_its_makers_do(load):
    assert load('source = "GenICam:Ab12"').source == "genicam:Ab12"


def test_a_misspelt_variable_is_refused(monkeypatch):
    monkeypatch.setenv("MELTWATCH_BROKR", "mqtt://127.0.0.1")
    with pytest.raises(InputError, match="did you mean MELTWATCH_BROKER"):
        load_settings()


def test_utf_16_is_refused_by_name(load):
    with pytest.raises(InputError, match="save it as UTF-8"):
        load('cell = "a"', "utf-16")


def test_the_commented_file_changes_nothing_and_each_of_its_lines_is_valid(load):
    template = settings_template()
    assert load(template).model_dump() == Settings().model_dump()
    every_line = re.sub(r"(?m)^# (?=[\w.]+ = |\[)", "", template)
    assert set(tomllib.loads(every_line)) == set(Settings.model_fields)
    assert load(every_line).recipes["thin-wall"].camera.exposure_us == 150
