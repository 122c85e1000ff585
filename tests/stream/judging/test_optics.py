from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.verdict_cases import dimmed, shifted
from meltwatch_models.baseline import with_baseline
from meltwatch_models.view import ViewChange
from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.alarms.detection import AlarmDetection
from meltwatch_stream.camera.settings import CameraSettings
from meltwatch_stream.judging.judge import Judge
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.judging.verdicts import TimedBatch
from meltwatch_stream.settings import Settings
from meltwatch_stream.settings.schema import LaserSettings, PoolSettings
from meltwatch_stream.sources.source import Batch
from meltwatch_training import Dataset, train
from tests.training.pools import FOREST, mixed_labels, pool_dataset, pools

SIZE, FPS = (64, 64), 10
WORKER = ThreadPoolExecutor(1)
GOOD = pools(["ok"] * 200, SIZE, seed=1)


@pytest.fixture(scope="module")
def model():
    return train(pool_dataset(size=SIZE, ok=300, wide=20)).model


def monitored(model, frames, batch=50, timed=True, state="raised"):
    """The verdicts, the alarms that were raised, and the detection as it ends."""
    recipe = Recipe("default", model, model.info.threshold, CameraSettings(), PoolSettings())
    judge, verdicts, alarms = Judge(recipe, 0, LaserSettings(), "r", lambda _: None, WORKER), [], []
    detection = AlarmDetection(
        Settings(), AlarmBook("r", alarms.append), lambda *_: None, WORKER, 0
    )
    detection.tune(recipe, FPS)
    for start in range(0, len(frames), batch):
        seqs = range(start, min(start + batch, len(frames)))
        part, at_s = Batch(list(frames[start : seqs.stop]), seqs), [seq / FPS for seq in seqs]
        taken = TimedBatch(part, None, start, at_s, [None] * len(seqs), True, timed)
        judged = judge.judge(taken, judge.measure(taken))
        detection.observe(part, judged, recipe)
        detection.review(at_s[-1], seqs.stop, None)
        verdicts += [each.verdict for each in judged.messages]
    return np.array(verdicts), [each for each in alarms if each.state == state], detection


def after(changed):
    return np.concatenate([GOOD[:100], changed[100:]])


@given(st.floats(-0.2, 0.2), st.floats(-0.2, 0.2), st.floats(0.05, 2))
def test_a_change_of_view_is_measured(model, right, down, brightness):
    moved = ViewChange(right=-right, down=-down, brightness=1 / brightness)
    found, explained = model.info.view.explain(moved.undo(GOOD[:24].mean(axis=0, dtype="f4")))
    assert explained
    assert (found.right, found.down) == pytest.approx((right, down), abs=0.005)
    assert (found.brightness / brightness, found.sharpness) == pytest.approx((1, 1), abs=0.04)


def test_a_steady_view_is_published_and_changes_no_verdict(model):
    verdicts, alarms, detection = monitored(model, GOOD)
    assert ((verdicts == "defect") == (model.predict(GOOD).score >= model.info.threshold)).all()
    assert (alarms, detection.optics.state) == ([], "steady")


@pytest.mark.parametrize("timed", [True, False])
def test_slight_dimming_is_corrected_and_alarms_within_seconds(model, timed):
    verdicts, [alarm], detection = monitored(model, after(dimmed(GOOD, 0.92)), timed=timed)
    assert (alarm.kind, detection.optics.state, detection.faults) == ("optics", "corrected", {})
    assert "8% dimmer; frames are corrected" in alarm.hint
    assert 100 < alarm.first_seq < 100 + 6 * FPS
    assert np.mean(verdicts == "ok") > 0.95


def test_a_moved_camera_is_corrected_for_a_learner_that_minds_it():
    labels = mixed_labels(ok=300, wide=20)
    wander = np.random.default_rng(0).normal(0, 0.01, len(labels))
    seen = [
        shifted(each[None], by)[0] for each, by in zip(pools(labels, SIZE), wander, strict=True)
    ]
    forest = train(Dataset.from_frames(seen, labels), FOREST).model
    frames = shifted(np.concatenate([GOOD, pools(["wide"] * 5, SIZE, seed=2)]), -5 / 64)
    assert np.mean(forest.predict(frames).score >= forest.info.threshold) > 0.5
    verdicts, alarms, _ = monitored(forest, frames)
    assert np.mean(verdicts[40:200] == "ok") > 0.95
    assert set(verdicts[200:]) == {"defect"}
    assert "the picture is moved 8% left;" in next(a.hint for a in alarms if a.kind == "optics")


@pytest.mark.parametrize(
    ("frames", "words"),
    [
        (dimmed(GOOD, 0.8), "20% dimmer"),
        (dimmed(GOOD, 1.2), "20% brighter"),
        (shifted(GOOD, 0, 10 / 64), "moved 16% down"),
    ],
)
def test_past_what_can_be_corrected_frames_are_unknown_until_the_view_is_back(model, frames, words):
    verdicts, alarms, detection = monitored(model, after(frames))
    assert set(verdicts[160:]) == {"unknown"}
    assert words in detection.faults["optics"]
    assert [each.kind for each in alarms].count("optics") == 1
    verdicts, _, detection = monitored(model, np.concatenate([frames, GOOD]))
    assert np.mean(verdicts[260:] == "ok") > 0.95
    assert (detection.faults, detection.optics.state) == ({}, "steady")


def test_a_cleared_alarm_tells_of_the_largest_change(model):
    frames = np.concatenate([after(dimmed(GOOD, 0.8)), GOOD])
    cleared = monitored(model, frames, batch=5, state="cleared")[1]
    [hint] = [each.hint for each in cleared if each.kind == "optics"]
    assert "20% dimmer, which is too much to judge frames" in hint


def test_a_dimmed_pool_is_never_named_as_a_known_defect(model):
    frames = dimmed(pools(["wide"] * 10, SIZE), 0.85)
    assert [each.kind for each in monitored(model, frames)[1]] == ["novelty"]


def test_a_lasting_defect_is_not_taken_for_the_optics(model):
    verdicts, alarms, _ = monitored(model, after(shifted(pools(["wide"] * 200, SIZE), 0.15)))
    assert set(verdicts[100:]) == {"defect"}
    assert [each.kind for each in alarms] == ["defect"]


def test_a_short_dip_is_no_lasting_change(model):
    frames = GOOD.copy()
    frames[60:75] = dimmed(frames[60:75], 0.8)
    assert "optics" not in [each.kind for each in monitored(model, frames)[1]]


def test_frequent_afterglows_are_no_dirty_window(model):
    frames = GOOD.copy()
    glowing = np.arange(len(frames)) % 12 < 4
    frames[glowing] = dimmed(frames[glowing], 0.7)
    assert "optics" not in [each.kind for each in monitored(model, frames)[1]]


@pytest.mark.parametrize("light", [0.5, 0.03])
def test_a_dark_window_is_not_taken_for_laser_off_when_tracks_are_short(model, light):
    frames = after(dimmed(GOOD, light))
    pause = np.arange(len(frames)) % 25 >= 20
    frames[pause] = np.random.default_rng(0).normal(200, 20, frames[pause].shape) * light
    verdicts, alarms, _ = monitored(model, frames, batch=2)
    assert set(verdicts[175:195]) == {"unknown"}
    assert set(verdicts[pause]) == {"idle"}
    assert "picture" in [each.kind for each in alarms]


@pytest.mark.parametrize("batch", [1, 7, 128])
def test_a_replay_does_not_depend_on_its_batches(model, batch):
    frames = after(dimmed(GOOD, 0.8))
    assert (monitored(model, frames, batch)[0] == monitored(model, frames)[0]).all()


def test_a_baseline_keeps_what_was_learned_and_replaces_an_earlier_one(model):
    frames = np.concatenate([GOOD, pools(["wide"] * 5, SIZE, seed=2)])
    view = ViewChange(right=10 / 64, brightness=0.5)
    moved = with_baseline(with_baseline(model, ViewChange(down=0.2, brightness=2)), view)
    verdicts, alarms, detection = monitored(moved, dimmed(shifted(frames, view.right), 0.5))
    assert np.mean(verdicts[:200] == "ok") > 0.95
    assert [(each.kind, each.defect_class) for each in alarms] == [("defect", "wide")]
    assert detection.optics.brightness == pytest.approx(1, abs=0.02)
