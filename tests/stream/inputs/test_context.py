import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meltwatch_stream.inputs.context import ContextTrack
from meltwatch_stream.messages import Context, ContextMessage

S = 1_000_000


@pytest.fixture
def jobs():
    return []


@pytest.fixture
def track(jobs):
    return ContextTrack(2, None, lambda job, t_us: jobs.append(job))


@given(st.lists(st.integers(1, 100), unique=True), st.lists(st.integers(0, 110), min_size=1))
def test_each_frame_gets_the_last_message_before_it_in_any_arrival_order(sent, frames):
    track = ContextTrack(2, None, print)
    for t_us in sent:
        track.receive(ContextMessage(t_us=t_us, layer=t_us), 200)
    joined = track.join(sorted(frames))
    expected = [
        max((each for each in sent if each <= t_us), default=None) for t_us in sorted(frames)
    ]
    assert [context and context.layer for context in joined] == expected


def test_absent_fields_stay_and_a_null_or_empty_job_ends(track, jobs):
    for second, fields in enumerate(
        [{"job": 7, "layer": 1}, {"x_mm": 2}, {"job": None}, {"job": "b"}, {"job": ""}]
    ):
        track.receive(ContextMessage(**fields), (second + 1) * S)
    during, after = track.join([2 * S, 5 * S])
    assert (during.job, during.layer, during.x_mm, after.job, after.layer) == ("7", 1, 2, None, 1)
    assert jobs == ["7", None, "b", None]


def test_old_context_is_marked_stale_until_more_comes(track):
    track.receive(ContextMessage(laser_on=True), S)
    track.receive(ContextMessage(), 9 * S)
    assert [context.stale for context in track.join([S, 3 * S, 4 * S, 9 * S])] == [
        False,
        False,
        True,
        False,
    ]


def test_a_late_message_undoes_no_newer_one(track):
    track.receive(ContextMessage(t_us=5 * S, layer=5), 5 * S)
    track.advance(5 * S)
    track.receive(ContextMessage(t_us=4 * S, layer=4, track=2), 6 * S)
    assert (track.advance(6 * S).layer, track.current.track) == (5, 2)


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_context_carries_over_a_clock_step(track, step_s):
    start, stepped = 10_000 * S, (10_000 + step_s) * S
    track.receive(ContextMessage(layer=1), start)
    track.advance(start)
    track.shift(step_s * S)
    assert not track.advance(stepped + S).stale
    track.receive(ContextMessage(layer=2), stepped + S)
    assert track.advance(stepped + 4 * S).layer == 2
    assert track.current.stale


def test_each_reading_ages_by_itself_and_names_do_not(track):
    track.receive(ContextMessage(job="J", layer=1, x_mm=1, laser_on=True, signals={"a": 1}), S)
    track.receive(ContextMessage(z_mm=3), S, stale_s=60)
    for second in range(1, 6):
        track.receive(ContextMessage(power_w=1800, signals={"b": second}), second * S)
    early, late = track.join([2 * S, 5 * S])
    assert (early.x_mm, early.laser_on, early.signals) == (1, True, {"a": 1, "b": 2})
    assert late == Context(False, "J", 1, z_mm=3, power_w=1800, signals={"b": 5})


@pytest.mark.parametrize("padded", ["B 7   ", "  B 7", "B 7\0\0\0", "B 7\0old name "])
def test_a_padded_job_is_the_bare_one(track, jobs, padded):
    for second, job in enumerate(["B 7", padded, "\0 \0"], 1):
        track.receive(ContextMessage(job=job), second * S)
    track.advance(9 * S)
    assert jobs == ["B 7", None]


def live_positions(track, x_at, late_us=0, seconds=3):
    """A robot at 10 Hz, and frames at 2,000 a second that are judged as they come."""
    frames = np.arange(S, (1 + seconds) * S, 500)
    joined = []
    for t_us in frames.tolist():
        if (sent_us := t_us - late_us) % 100_000 == 0 and (mm := x_at(sent_us / S)) is not None:
            track.receive(ContextMessage(t_us=sent_us, x_mm=mm), t_us)
        joined += track.join([t_us])
    return frames[1000:] / S, np.array([each.x_mm for each in joined[1000:]])


@pytest.mark.parametrize("late_us", [0, 60_000])
def test_frames_between_two_positions_each_get_their_own(track, late_us):
    at_s, x_mm = live_positions(track, lambda s: 25 * s, late_us)
    assert x_mm == pytest.approx(25 * at_s, abs=0.001)


def test_a_position_that_came_in_time_is_interpolated_to(track):
    for tenth, mm in enumerate([0, 2, 1]):
        track.receive(ContextMessage(t_us=S + tenth * 100_000, x_mm=mm), S)
    assert [each.x_mm for each in track.join([1_025_000, 1_150_000, 1_250_000])] == [0.5, 1.5, 1]


def test_positions_that_are_read_in_bunches_give_the_true_speed(track):
    for sent_us in range(S, 2 * S, 2000):
        read_us = sent_us // 10_000 * 10_000 + 10_000 + sent_us % 10_000 // 100
        track.receive(ContextMessage(x_mm=25 * sent_us / S), read_us)
    assert track.advance(2 * S + 9000).x_mm == pytest.approx(25 * 2.009, abs=0.1)


def test_a_jump_flings_no_frame_past_the_part(track):
    _, x_mm = live_positions(track, lambda s: round(25 * s % 40 + 100 * (s > 2.5), 3))
    assert 0 <= x_mm.min() <= x_mm.max() <= 142.5


def test_a_head_that_is_no_longer_heard_stays_where_it_was_last_seen(track):
    at_s, x_mm = live_positions(track, lambda s: 25 * s if s <= 2.5 else None)
    assert x_mm.max() <= 25 * 2.7
    assert set(x_mm[at_s > 2.71]) == {62.5}


def test_signals_past_the_limits_are_refused_and_counted(track):
    track.signals.reserve(["mapped"])
    for name in range(40):
        track.receive(ContextMessage(layer=name, signals={str(name): 1}), S)
    track.receive(ContextMessage(signals={"mapped": 2}), S)
    context = track.advance(S)
    assert (len(context.signals), context.signals["mapped"], context.layer) == (32, 2, 39)
    assert track.signals.refused == 9

    eight = ContextMessage(signals=dict.fromkeys("01234567", 1))
    for start_s, per_s, refused in [(10, 5000, 0), (20, 8000, 5 * 3000 - 10_000)]:
        before = track.signals.refused
        for t_us in range(start_s * S, (start_s + 5) * S, 8 * S // per_s):
            track.receive(eight, t_us)
        assert track.signals.refused - before == pytest.approx(refused, abs=16)


def test_a_stopped_signal_is_expected_until_the_job_ends_or_it_is_switched_off(track):
    track.receive(ContextMessage(job="A", signals={"a": 1}), S)
    assert (track.advance(5 * S).signals, track.signals.names) == (None, {"a"})
    track.receive(ContextMessage(job="B", signals={"b": 1}), 6 * S)
    assert (track.advance(6 * S).signals, track.signals.names) == ({"b": 1}, {"b"})
    track.receive(ContextMessage(signals=None), 7 * S)
    assert (track.advance(7 * S).signals, track.signals.names) == (None, set())
