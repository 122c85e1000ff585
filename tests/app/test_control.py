"""Changing a running monitor: commands, recipes, jobs, labels and models."""

from itertools import groupby

import numpy as np
import onnx
import pytest

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_models.model import Model
from meltwatch_models.packing import pack
from meltwatch_stream.camera.settings import Region
from meltwatch_stream.control import Control
from meltwatch_stream.store import frames, log
from meltwatch_stream.store.folder import DataFolder
from tests.rig.cell import monitoring
from tests.rig.commands import meltwatch
from tests.rig.waiting import until

COMMANDS = "mqtt.commands = true\n"


@pytest.fixture
def variant(tmp_path, camera_model):
    """Register a model that differs from the cell's own in its metadata; return its id."""

    def register(**changes):
        model = Model(
            pack(onnx.load(camera_model), Model.load(camera_model).info.model_copy(update=changes))
        )
        DataFolder(tmp_path / "data", create=True).registry.add(model)
        return model.id

    return register


def test_commands_take_effect_once_and_outlast_a_restart(
    tmp_path, broker, listener, camera_cell, bad_frames
):
    _, settings = camera_cell(bad_frames, more=COMMANDS)
    with monitoring(tmp_path, broker, listener, settings):
        alarm = listener.wait("alarm", kind="defect")
        assert listener.command("acknowledge", alarm=alarm["id"], by="line 2")["ok"]
        acknowledged = listener.wait("alarm", id=alarm["id"], state="acknowledged")
        assert (
            acknowledged["revision"],
            acknowledged["acknowledged_by"],
            acknowledged["cleared_us"],
        ) == (2, "line 2", None)
        first = listener.command("set_threshold", id="once", threshold=0.5)
        assert listener.command("set_threshold", threshold=1)["ok"]
        assert listener.command("set_threshold", id="once", threshold=0.5) == first
        assert not listener.command("set_threshold", id="once", threshold=0.6)["ok"]
        assert listener.wait("frame", fresh=True)["settings"] == 2
        for wrong in ({"threshold": 2}, {"treshold": 0.2}):
            assert listener.command("set_threshold", **wrong)["code"] == "invalid"
        status = listener.wait("status", fresh=True)
        seen = {name: status[name] for name in ("recipe", "model", "upcoming_model")}
        assert listener.command("acknowledge", alarm=alarm["id"], expect=seen | {"job": None})["ok"]
        assert listener.command("rollback", expect=seen | {"job": "A"})["code"] == "changed"
        assert "no alarm" in listener.command("acknowledge", alarm="nothing")["message"]
        assert alarm["id"] not in listener.wait("status", fresh=True)["alarms"]["unacknowledged"]
    with monitoring(tmp_path, broker, listener, settings):
        assert listener.wait("status", state="monitoring", fresh=True)["threshold"] == 1
    with monitoring(tmp_path, broker, listener, "threshold = 0.3\n" + settings):
        assert listener.wait("status", state="monitoring", fresh=True)["threshold"] == 0.3
    with DataFolder(tmp_path / "data").reading() as db:
        assert ("line 2", "mqtt", "acknowledge") in [entry[2:5] for entry in log.after(db, 0)]


def test_a_recipe_brings_its_camera_settings_and_model_or_is_refused_whole(
    tmp_path, broker, listener, camera_cell, good_frames
):
    recipes = "[recipes.raw]\ncamera.gain_db = 3\npool.mm_per_px = 0.1\n"
    recipes += "[recipes.wrong]\ncamera.gain_db = 900"
    camera, settings = camera_cell(good_frames, more=COMMANDS + recipes)
    with monitoring(tmp_path, broker, listener, settings):
        listener.wait("frame", verdict="ok")
        refusal = listener.command("select_recipe", recipe="wrong")
        assert not refusal["ok"]
        assert "gain_db" in refusal["message"]
        assert listener.wait("frame", fresh=True)["settings"] == 0
        assert listener.command("select_recipe", recipe="raw")["ok"]
        frame = listener.wait("frame", settings=1)
        assert (frame["verdict"], frame["model"], frame["pool"]["unit"], camera["gain_db"]) == (
            "unknown",
            None,
            "mm",
            3,
        )
        assert listener.command("select_recipe", recipe="default")["ok"]
        listener.wait("frame", settings=2, verdict="ok")


def test_an_open_job_and_an_offline_acknowledgement_survive_a_kill(
    tmp_path, broker, listener, camera_cell, bad_frames
):
    _, settings = camera_cell(bad_frames)
    with monitoring(tmp_path, broker, listener, settings):
        alarm = listener.wait("alarm", kind="defect")
        listener.send("context", {"job": "A/1", "layer": 3, "x_mm": 1.5})
        listener.wait("frame", context={"stale": False, "job": "A/1", "layer": 3, "x_mm": 1.5})
        listener.wait("status", fresh=True)
        control = Control(DataFolder(tmp_path / "data"))
        assert (
            "another monitor"
            in meltwatch("run", "--config", tmp_path / "cell.toml", status=2).stderr
        )
    control.acknowledge(alarm["id"])
    replay = ["--config", tmp_path / "cell.toml", "--source", "sim", "--cell", "trial"]
    assert "belongs to a camera" in meltwatch("run", *replay, status=2).stderr
    with monitoring(tmp_path, broker, listener, settings):
        assert listener.wait("frame", where=lambda each: each["run"] != alarm["run"])[
            "context"
        ] == {"stale": True, "job": "A/1"}
        assert listener.wait("alarm", id=alarm["id"], state="acknowledged")["cleared_us"]
        counts = listener.wait("status", fresh=True, where=lambda each: each["alarms"]["active"])[
            "alarms"
        ]
        assert counts["unacknowledged_count"] == len(counts["unacknowledged"])
        control.start_job("B")
        listener.wait("frame", context={"stale": True, "job": "B"})
        control.end_job()
        listener.wait("frame", context={"stale": True})


def test_models_swap_between_two_frames_and_misfits_are_refused(
    tmp_path, broker, listener, camera_cell, good_frames, variant
):
    second, third, too_bright = (
        variant(threshold=0.6),
        variant(threshold=0.7),
        variant(peak_range=(3e4, 6e4)),
    )
    control = Control(DataFolder(tmp_path / "data"))
    with monitoring(tmp_path, broker, listener, camera_cell(good_frames, more=COMMANDS)[1]):
        first = listener.wait("frame")["model"]
        with pytest.raises(MeltwatchError, match="peaks at"):
            control.promote(too_bright, now=True)
        (tmp_path / "data" / "models" / "0badf11e.onnx").write_bytes(b"junk")
        assert "damaged" in listener.command("promote", model="0badf11e")["message"]
        with pytest.raises(MeltwatchError, match="32×32"):
            control.set_region(Region(width=32, height=32))
        control.start_job("A")
        assert "when the job ends" in control.promote(second)
        assert listener.wait("status", upcoming_model=second)["model"] == first
        listener.send("context", {"job": "B"})
        listener.wait("frame", model=second)
        assert listener.command("promote", model=third, now=True)["ok"]
        listener.wait("frame", model=third)
        assert listener.command("rollback")["ok"]
        listener.wait("frame", model=second, settings=3)
        lost = sum(listener.wait("status", fresh=True)["frames"]["lost"].values())
    heard = listener["frame"]
    assert heard[-1]["seq"] + 1 == len({each["seq"] for each in heard}) + lost == len(heard) + lost
    assert [model for model, _ in groupby(each["model"] for each in heard)] == [
        first,
        second,
        third,
        second,
    ]
    assert first not in {
        each["model"] for each in heard if each.get("context", {}).get("job") == "B"
    }


def test_a_waiting_model_that_does_not_fit_is_withdrawn_and_a_selected_recipe_outlasts_a_restart(
    tmp_path, broker, listener, camera_cell, good_frames, variant, camera_model
):
    misfit, control = variant(peak_range=(3e4, 6e4)), Control(DataFolder(tmp_path / "data"))
    _, settings = camera_cell(
        good_frames, more=f"recipe = 'default'\nrecipes.b.model = '{camera_model}'"
    )
    with monitoring(tmp_path, broker, listener, settings):
        first = listener.wait("frame")["model"]
        control.select_recipe("b")
        control.start_job("A")
    control.promote(misfit)
    control.shadow(misfit)
    with monitoring(tmp_path, broker, listener, settings):
        assert listener.wait("status", upcoming_model=misfit, state="monitoring")["recipe"] == "b"
        listener.send("context", {"job": None})
        listener.wait("frame", context={"stale": False})
        control.set_threshold(0.5)
        status = listener.wait("status", threshold=0.5)
    assert (status["state"], status["model"], status["upcoming_model"]) == (
        "monitoring",
        first,
        None,
    )


def test_a_shadow_model_publishes_nothing_and_its_disagreements_are_kept(
    tmp_path, broker, listener, camera_cell, good_frames, variant
):
    shadow, folder = variant(threshold=0), DataFolder(tmp_path / "data")

    def disputes():
        with folder.reading() as db:
            kept = db.execute("SELECT count(*) FROM frames WHERE reason = 'disputed'").fetchone()[0]
            return kept and db.execute("SELECT * FROM shadows").fetchone()

    with monitoring(tmp_path, broker, listener, camera_cell(good_frames)[1]):
        listener.wait("frame")
        Control(folder).shadow(shadow)
        counts = until(disputes)
        listener.wait("status", shadow_model=shadow)
    assert counts["only_shadow"] > counts["frames"] / 2 > counts["only_active"]
    assert shadow not in {each["model"] for each in listener["frame"]}


def test_a_label_finds_recent_pixels_and_is_told_when_they_are_gone(
    tmp_path, broker, listener, camera_cell, good_frames
):
    more = "threshold = 1\nrecording = { window_mb = 8, trace_s = 9999, sample_s = 1e9 }\n"
    with monitoring(tmp_path, broker, listener, camera_cell(good_frames, more=more)[1]):
        old = listener.wait(
            "frame",
            where=lambda each: each["seq"] > 5 and each["score"] < 0.1 and each["novelty"] < 1.5,
        )
        recent = listener.wait("frame", where=lambda each: each["seq"] > old["seq"] + 900)
        run, seq = recent["run"], recent["seq"]
        for request, message in {
            "recent": {"run": run, "first_seq": seq - 9, "last_seq": seq, "label": "Stubbing"},
            "old": {"run": run, "seq": old["seq"], "label": "good"},
            "future": {"run": run, "seq": 10**9, "label": "ok"},
            "vague": {"run": run, "label": "ok"},
        }.items():
            listener.send("label", {"request": request, **message})
        replies = {
            name: listener.wait("reply", id=name) for name in ("recent", "old", "future", "vague")
        }
    assert (
        "10 frames labelled stubbing, 10 of them misclassified; the pixels are kept"
        in replies["recent"]["message"]
    )
    assert (
        "labelled ok, 0 of them misclassified; their pixels are gone" in replies["old"]["message"]
    )
    assert [replies[name]["ok"] for name in replies] == [True, True, False, False]
    with DataFolder(tmp_path / "data").reading() as db:
        np.testing.assert_array_equal(
            frames.read(db, run, seq), good_frames[(recent["camera_id"] - 1) % 200]
        )
        with pytest.raises(InputError, match="gone"):
            frames.read(db, run, old["seq"])
