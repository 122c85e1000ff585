from copy import copy

import numpy as np
import pytest
from scipy.special import expit

from meltwatch_models.info import Capture
from meltwatch_models.model import Model
from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.alarms.process import ProcessAlarms
from meltwatch_stream.alarms.rule import choose_rule
from meltwatch_stream.bands import Band
from meltwatch_stream.camera.settings import CameraSettings
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.judging.verdicts import Verdicts
from meltwatch_stream.messages import FrameMessage, Pool
from meltwatch_stream.settings.schema import AlarmSettings, PoolSettings


def score_of(surprise):
    """Good frames' scores here have an exactly exponential tail."""
    return expit(np.asarray(surprise) / 2 - 5)


THRESHOLD, MARGINAL, PLAIN = score_of([np.log(100), 5, 20]).tolist()


@pytest.fixture(scope="module")
def recipe_of(sim_model):
    model = Model.load(sim_model)
    curve = tuple((float(score_of(each)), float(np.exp(-each))) for each in np.arange(0.0, 8))
    known = {"false_alarm_curve": curve, "plain_score": None, "burst_frames": 1}

    def make(bands=None, **info):
        variant = copy(model)
        variant.info = model.info.model_copy(update={**known, "capture": Capture(), **info})
        return Recipe(
            "default", variant, THRESHOLD, CameraSettings(), PoolSettings(), bands=bands or {}
        )

    return make


@pytest.fixture(scope="module")
def revisions(recipe_of):
    """The alarm revisions for frames with these scores; True stands for a plain one."""

    def run(scores, fps, widths=None, novelty=0, info=None, **settings):
        announced = []
        alarms = ProcessAlarms(
            AlarmSettings(**settings), AlarmBook("r", announced.append), lambda *_: None
        )
        bands = {"width": Band(2, 3)} if widths is not None else None
        alarms.tune(recipe_of(bands, **info or {}), fps)
        scores = np.asarray(scores)
        scores = scores if scores.dtype.kind == "f" else PLAIN * scores
        telling = scores >= THRESHOLD if widths is None and not novelty else scores >= 0
        for seq in np.flatnonzero(telling).tolist():
            shape = Pool("mm", 2.5 if widths is None else widths[seq], 4, 8, 0, 0)
            flag = bool((score := float(scores[seq])) >= THRESHOLD)
            verdict, kind = ("defect", "stubbing") if flag else ("ok", None)
            frame = FrameMessage(
                1, "r", seq, seq, verdict, flag, score, kind, "m", 0, novelty, shape
            )
            alarms.observe(Verdicts([frame], [seq / fps]))
        alarms.review(float("inf"))
        return announced

    return run


def test_one_plain_frame_at_6_frames_a_second_is_an_alarm(revisions):
    raised, cleared = revisions(np.arange(60) == 20, 6)
    assert (raised.state, raised.first_seq, raised.last_seq) == ("raised", 20, 20)
    assert raised.peak_score == PLAIN
    assert (cleared.id, cleared.revision, cleared.state) == (raised.id, 2, "cleared")
    assert "standoff may be too small" in raised.hint


def test_one_marginal_flag_is_no_alarm_but_two_seconds_of_them_are(revisions):
    assert revisions(MARGINAL * (np.arange(60) == 20), 6) == []
    raised, _ = revisions(MARGINAL * (np.arange(60) // 12 == 2), 6)
    assert raised.first_seq == 24


def test_at_2000_frames_a_second_an_episode_is_one_alarm_and_strays_are_none(revisions):
    flags = np.random.default_rng(0).random(40_000) < 0.02
    assert revisions(flags, 2000) == []
    flags[10_000:10_200] = True
    raised, cleared = revisions(flags, 2000)
    assert raised.last_seq < 10_200
    assert 10_199 <= cleared.last_seq < 10_400


def test_a_flickering_episode_does_not_flap(revisions):
    flags = (np.arange(4000) // 40 % 3 == 0) & (np.arange(4000) < 3000)
    assert [each.state for each in revisions(flags, 200)] == ["raised", "cleared"]


def test_a_frame_like_the_labelled_defects_alarms_unless_a_budget_was_set(revisions):
    scores, info = score_of(7.5) * (np.arange(60) == 20), {"plain_score": float(score_of(7))}
    assert len(revisions(scores, 6, info=info)) == 2
    assert revisions(scores, 6, info=info, false_alarms_per_hour=1) == []


def test_defects_that_score_like_good_frames_do_not_make_every_flag_an_alarm(revisions):
    assert revisions(MARGINAL * (np.arange(60) == 20), 6, info={"plain_score": 0.01}) == []


@pytest.mark.parametrize(
    ("fps", "burst"), [(1, 1), (6, 1), (25, 1), (25, 12), (500, 25), (500, 99)]
)
def test_good_frames_keep_the_budget_without_wasting_it(revisions, fps, burst):
    bursts, expected = 200_000 // burst, 60
    budget = expected / (bursts * burst / fps / 3600)
    scores = score_of(np.random.default_rng(fps + burst).exponential(size=bursts)).repeat(burst)
    announced = revisions(
        scores, fps, info={"burst_frames": burst}, false_alarms_per_hour=budget, clear_s=0.01
    )
    assert expected / 20 <= len(announced) / 2 <= expected


def test_a_threshold_that_flags_everything_alarms_and_status_says_how_often(recipe_of):
    rule = choose_rule(recipe_of().model.info, 0, 100, 0.1, None)
    assert 1 / (rule.of_score(0) - rule.drain_per_frame) < 300
    assert rule.summary.false_alarms_per_hour > 100


def test_a_burstier_model_needs_more_weak_flags(recipe_of):
    rules = [
        choose_rule(recipe_of(burst_frames=burst).model.info, THRESHOLD, 25, 0.1, None)
        for burst in (1, 10)
    ]
    assert [rule.summary.burst_s for rule in rules] == [0.08, 0.4]
    assert rules[0].of_score(MARGINAL) > 4 * rules[1].of_score(MARGINAL)
    assert rules[0].summary.false_alarms_per_hour == pytest.approx(0.5, abs=0.05)


def test_a_width_outside_its_band_alarms_only_after_the_hold(revisions):
    widths = np.full(2000, 2.5)
    widths[100:130], widths[1000:1100] = 1.0, 3.4
    raised, _ = revisions(np.zeros(2000), 200, widths.tolist())
    assert (raised.kind, raised.first_seq) == ("width", 1000)
    assert "3.4, outside its band 2 to 3" in raised.hint


def test_lasting_novelty_has_its_own_alarm(revisions):
    assert [each.kind for each in revisions(np.zeros(400), 200, novelty=1e6)] == ["novelty"] * 2


@pytest.mark.parametrize("of_ten", [4, 6])
def test_a_lasting_defect_that_flags_only_some_frames_is_one_alarm(revisions, of_ten):
    flags = (np.arange(6000) % 10 < of_ten) & (np.arange(6000) < 3000)
    raised, cleared = revisions(MARGINAL * flags, 500)
    assert raised.last_seq < 1000
    assert 2990 <= cleared.last_seq < 3000


def test_consecutive_defects_of_a_very_slow_camera_are_one_alarm(revisions):
    assert [each.last_seq for each in revisions([0, 1, 1, 1, 1, 0, 0, 0], 0.5)] == [1, 4]
