"""The quick cases of `benchmarks.verdicts`: real recordings, the commands, and a subscriber."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from benchmarks.verdict_cases import (
    ARC_FPS,
    DED_FPS,
    WIRE_FPS,
    Commands,
    Wall,
    dimmed,
    recording,
    shifted,
    steady_welds,
)
from meltwatch_models.info import Capture
from meltwatch_models.model import Model
from meltwatch_training import Dataset, train
from tests.rig.commands import meltwatch


@pytest.fixture
def commands(real_data, tmp_path, mosquitto):
    return Commands(tmp_path, mosquitto.url)


def taught(frames, fps):
    return train(Dataset.from_frames(frames, ["ok"] * len(frames), capture=Capture(fps=fps))).model


def flags(model, frames):
    return np.array([each is True for each in model.judge(model.prepare(frames)).verdicts])


def test_the_wall_on_other_layers_moved_dimmed_and_with_a_new_baseline(
    commands, real_data, tmp_path
):
    wall = Wall(real_data)
    held = wall.layer % 4 == 3
    model, printed = commands.train_on(wall, ~held, "--time-budget-s", 5)
    assert printed["settings"]["model"] == "svm"
    frames, porous = wall.frames[held], wall.porous[held]
    heard = commands.replay(model, frames, DED_FPS)
    assert average_precision_score(porous, [each["score"] for each in heard.frames]) > 0.7
    assert heard.alarmed("defect")[porous].mean() > 0.5
    assert not heard.alarmed("defect")[~porous].any()
    assert heard.share("defect", ~porous) < 0.02
    assert set(heard.kinds) == {"defect"}
    moved = flags(Model.load(model), shifted(frames, 0.05))
    assert moved[~porous].mean() < heard.share("defect", ~porous) + 0.01
    assert moved[porous].mean() >= heard.share("defect", porous)

    dim = commands.replay(model, dimmed(frames, 0.85), DED_FPS, tmp_path / "cell")
    assert (dim.kinds["optics"], dim.kinds["defect"]) == (1, 0)
    assert {each["class"] for each in dim.frames} <= {None, "novel"}
    assert dim.share("unknown", slice(40, None)) == 1
    assert dim.status["optics"]["brightness"] == pytest.approx(0.85, abs=0.03)
    assert "% dimmer" in meltwatch("baseline", "--data-dir", tmp_path / "cell").stdout
    again = commands.replay(model, dimmed(frames, 0.85), DED_FPS, tmp_path / "cell")
    assert set(again.kinds) == {"defect"}
    assert np.mean(again.verdicts == heard.verdicts) > 0.98


def test_one_black_frame_among_120_of_the_wall_costs_no_recall(real_data):
    wall = Wall(real_data)
    good = wall.frames[~wall.porous][200:320]
    model = taught([*good[:60], np.zeros_like(good[0]), *good[60:]], DED_FPS)
    assert flags(model, wall.frames[wall.porous]).mean() > 0.7


def test_frames_with_a_mean_of_zero_cost_no_recall(real_data):
    wall = Wall(real_data)
    frames = wall.frames.astype(np.float32)
    frames -= frames.mean(axis=(1, 2), keepdims=True)
    model = taught(frames[~wall.porous][200:320], DED_FPS)
    assert flags(model, frames[wall.porous]).mean() > 0.7


def test_steady_welds_stay_quiet_on_their_second_halves(real_data):
    flagged = [
        flags(taught(first.astype(np.float32), ARC_FPS), second.astype(np.float32))
        for first, second in steady_welds(real_data)
    ]
    assert len(flagged) == 5
    assert np.concatenate(flagged).mean() <= 0.01


def test_the_wire_arc_clip_is_ok_dimmed_or_moved_and_drops_are_not(real_data):
    steady, drops = (
        recording(real_data / f"wire-arc-video/compressed_{gap}mm.mp4", 4) for gap in (0, 2)
    )
    first, second = np.array_split(steady, 2)
    model = taught(first, WIRE_FPS)
    for frames in (second, dimmed(second, 0.9), shifted(second, -0.025, -0.025)):
        assert np.mean(np.equal(model.judge(model.prepare(frames)).verdicts, False)) >= 0.95
    assert flags(model, drops).mean() >= 0.95


def test_no_frame_is_ok_once_the_arc_is_out(commands, real_data):
    frames = recording(real_data / "arc-start-stop/weld.avi", 4)
    model, printed = commands.teach(frames, 31)
    assert "Dark and afterglow frames were left out" in " ".join(printed["warnings"])
    heard = commands.replay(model, frames, 31)
    assert heard.share("ok", slice(512, 580)) == 0
    assert heard.share("ok", slice(180, 505)) > 0.95
