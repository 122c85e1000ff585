import pytest
from hypothesis import given
from hypothesis import strategies as st

from meltwatch_stream.camera.frame_ids import missing_between


@given(
    cycle=st.sampled_from([(1, 2**16 - 1), (0, 2**32), (0, 2**64)]),
    short_of_wrap=st.integers(1, 600),
    missing=st.integers(0, 1000),
    fps=st.sampled_from([6, 200, 5000]),
    rate_known=st.booleans(),
)
def test_gaps_are_counted_across_a_wrap_around(cycle, short_of_wrap, missing, fps, rate_known):
    first, length = cycle
    before = first + length - short_of_wrap
    after = first + (before - first + missing + 1) % length
    elapsed_s = (missing + 1) / fps
    assert missing_between(before, after, elapsed_s, fps if rate_known else None) == missing


@pytest.mark.parametrize(
    ("before", "after"),
    [(500, 1), (500, 0), (65_000, 1), (70_000, 1), (2**40, 1), (65_535, 0), (7, 7), (9, 2**31)],
)
def test_restarts_are_not_losses(before, after):
    assert missing_between(before, after, elapsed_s=0.1, fps=200) == 0


def test_a_camera_faster_than_it_states_still_has_its_losses_counted():
    assert missing_between(10, 5011, elapsed_s=1, fps=30) == 5000
