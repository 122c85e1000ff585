import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import betabinom

from meltwatch_models.model import Model
from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.alarms.process import ProcessAlarms
from meltwatch_stream.alarms.rule import choose_rule
from meltwatch_stream.camera.settings import CameraSettings
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.judging.verdicts import Verdicts
from meltwatch_stream.messages import FrameMessage, Pool
from meltwatch_stream.settings.schema import AlarmSettings, PoolSettings


@pytest.fixture(scope="module")
def revisions(sim_model):
    """The alarm revisions for frames with these flags, and optionally widths and novelties."""
    model = Model.load(sim_model)

    def run(flags, fps, widths=None, novelty=0, **settings):
        announced = []
        alarms = ProcessAlarms(
            AlarmSettings(**settings), AlarmBook("r", announced.append), lambda *_: None
        )
        pool = PoolSettings(width=(2, 3) if widths is not None else None)
        alarms.tune(Recipe("default", model, model.info.threshold, CameraSettings(), pool), fps)
        for seq, flag in enumerate(np.asarray(flags, bool).tolist()):
            shape = Pool("mm", 2.5 if widths is None else widths[seq], 4, 8, 0, 0)
            verdict, kind = ("defect", "stubbing") if flag else ("ok", None)
            frame = FrameMessage(
                1, "r", seq, seq, verdict, flag, 0.9 * flag, kind, "m", 0, novelty, shape
            )
            alarms.observe(Verdicts([frame], [seq / fps]))
            if seq % 40 == 0:
                alarms.review(seq / fps)
        alarms.review(float("inf"))
        return announced

    return run


def test_one_frame_at_6_frames_a_second_is_an_alarm(revisions):
    raised, cleared = revisions(np.arange(60) == 20, 6)
    assert (raised.state, raised.first_seq, raised.last_seq, raised.peak_score) == (
        "raised",
        20,
        20,
        0.9,
    )
    assert (cleared.id, cleared.revision, cleared.state) == (raised.id, 2, "cleared")
    assert "standoff may be too small" in raised.hint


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


def test_a_budget_that_is_set_is_firm(revisions):
    assert revisions(np.arange(60) == 20, 6, false_alarms_per_hour=1) == []
    assert len(revisions(np.arange(60) > 40, 6, false_alarms_per_hour=1)) == 2


@given(st.floats(1, 5000), st.floats(1e-4, 0.02), st.floats(0.1, 100))
def test_the_rule_keeps_a_budget_with_the_fewest_flags(fps, rate, budget):
    rule = choose_rule(fps, rate, 0.1, budget)
    frames = max(1, int(fps * rule.window_s + 1e-6))

    def per_hour(flags):
        return (
            betabinom.sf(flags - 1, frames, rate * 17 / 3, (1 - rate) * 17 / 3)
            * 3600
            * fps
            / frames
        )

    assert per_hour(rule.flags) <= budget * 1.001
    assert per_hour(rule.flags - 1 - frames // 50) > budget
    assert rule.false_alarms_per_hour == pytest.approx(per_hour(rule.flags), rel=0.3)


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
    raised, cleared = revisions(flags, 500)
    assert raised.last_seq < 1000
    assert 2990 <= cleared.last_seq < 3000


def test_consecutive_defects_of_a_very_slow_camera_are_one_alarm(revisions):
    assert [each.last_seq for each in revisions([0, 1, 1, 1, 1, 0, 0, 0], 0.5)] == [1, 4]
