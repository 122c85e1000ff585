import pytest
from hypothesis import given
from hypothesis import strategies as st

from meltwatch_models.errors import InputError
from meltwatch_stream.inputs.context import ContextTrack
from meltwatch_stream.messages import ContextMessage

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


@pytest.mark.parametrize(
    ("t_us", "retained", "message"),
    [(None, True, "retained"), (S, True, "retained"), (1000 * S, False, "900 s ahead")],
)
def test_context_that_cannot_be_dated_is_refused(track, t_us, retained, message):
    with pytest.raises(InputError, match=message):
        track.receive(ContextMessage(t_us=t_us, laser_on=True), 100 * S, retained)
