import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meltwatch_stream.alarms.rule import choose_rule
from meltwatch_stream.simulator import SimulatedCell
from meltwatch_training import Dataset, evaluate, train
from meltwatch_training.data.darkness import unlit
from meltwatch_training.data.splits import grouped_folds
from meltwatch_training.fitting.sequences import burst_length
from tests.rig.cell import sim_frames_of
from tests.training.pools import pools


def taught(frames):
    return train(Dataset.from_frames(frames, ["ok"] * len(frames)))


def test_good_frames_alone_train_with_no_setting_given(small_sim):
    good, bad = sim_frames_of(small_sim, "ok", 200), sim_frames_of(small_sim, "dripping", 20)
    model = train(Dataset.from_frames(good, ["ok"] * len(good))).model
    assert model.info.score_kind == "novelty"
    assert (model.predict(bad).score >= model.info.threshold).all()


@pytest.mark.parametrize("levels", [[0], [0] * 18, [0] * 300, np.geomspace(0.7, 0.02, 30)])
def test_dark_and_afterglow_frames_change_nothing_and_are_named(levels):
    good = pools(["ok"] * 120)
    fading = (pools(["ok"] * len(levels), seed=1) * np.c_[levels][..., None]).astype(np.uint16)
    clean, spoiled = taught(good), taught(np.concatenate([good[:50], fading, good[50:]]))
    for name in ("threshold", "peak_range", "good_from_peak", "view"):
        assert getattr(spoiled.model.info, name) == getattr(clean.model.info, name)
    assert f"left out: {len(levels)}, from frame 50 to" in " ".join(spoiled.warnings)
    assert False not in spoiled.model.judge(spoiled.model.prepare(fading)).verdicts


@given(st.floats(0.4, 1), st.integers(30, 170))
def test_a_second_level_of_power_is_not_taken_for_afterglow(level, count):
    frames = pools(["ok"] * 200).astype(np.float32)
    frames[:count] *= level
    assert not unlit(frames, np.ones(200, bool)).any()


def test_one_mislabelled_frame_sets_neither_the_threshold_nor_the_range():
    frames = pools(["ok"] * 120)
    frames[60] = 3 * pools(["tall"])[0]
    training = taught(frames)
    info, new = training.model.info, training.model.predict(pools(["wide"] * 20, seed=1))
    assert (new.score >= info.threshold).all()
    assert info.peak_range[1] < 3300
    assert "far from all other good frames: frame 60." in " ".join(training.warnings)


def test_the_first_frame_of_a_track_does_not_set_the_threshold(small_sim):
    cell = SimulatedCell(small_sim.model_copy(update={"episodes_per_minute": 0}))
    steady = [at for at in range(50, 9000, 40) if cell.truth(at - 20).laser_on]
    frames = [cell.frame(at) for at in [1, *steady] if cell.truth(at).laser_on][:120]
    model = taught(frames).model
    scores = model.predict(sim_frames_of(small_sim, "stubbing", 100)).score
    assert np.mean(scores >= model.info.threshold) > 0.9


@pytest.mark.parametrize("count", [30, 120])
def test_a_short_reference_leaves_room_above_its_threshold_for_the_alarm_budget(count):
    info = taught(pools(["ok"] * count)).model.info
    assert info.threshold == pytest.approx(0.99, abs=1e-3)
    assert choose_rule(info, info.threshold, 6, 0.1, 1).summary.false_alarms_per_hour <= 1


def test_evaluate_leaves_out_a_dark_frame_and_says_so():
    frames = pools(["ok"] * 60)
    model = taught(frames).model
    frames[7] = 0
    result = evaluate(model, Dataset.from_frames(frames, ["ok"] * 60))
    assert result.figures.false_alarm_rate.total == 59
    assert "to judge: 1, such as frame 7" in " ".join(result.warnings)


def test_good_frames_are_validated_in_long_stretches():
    groups = np.array([f"part {index // 10}" for index in range(120)])
    splits = grouped_folds(np.zeros(120, np.int64), groups, 3, 0)
    assert [split.test.tolist() for split in splits] == np.arange(120).reshape(3, 40).tolist()


@pytest.mark.parametrize("length", [1, 5, 20])
def test_the_length_of_bursts_is_found(length):
    scores = np.random.default_rng(0).normal(size=2000).repeat(length)
    assert burst_length(scores) == pytest.approx(length, rel=0.15)
