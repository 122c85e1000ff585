import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meltwatch_stream.camera.clock import CameraClock
from meltwatch_stream.clock import UnixClock

PERIOD_US = 100_000


@given(ppm=st.integers(-200, 200), seed=st.integers(0, 99))
def test_drift_and_slow_transfers_leave_the_time_close(ppm, seed):
    taken = np.arange(3000) * PERIOD_US
    arrived = taken + 300 + np.random.default_rng(seed).exponential(500, len(taken)).astype(int)
    stamps = (taken * (1 + ppm / 1e6)).astype(int) + 10**9
    clock = CameraClock()
    placed = [
        clock.place(s, a - 100, a) for s, a in zip(stamps.tolist(), arrived.tolist(), strict=True)
    ]
    assert np.all(placed <= arrived)
    assert np.abs(placed - taken)[50:].max() < 1500


def test_time_in_a_queue_is_not_taken_for_drift():
    clock = CameraClock()
    clock.place(0, -100, 0)
    backlog = range(PERIOD_US, 60_000_000, PERIOD_US)
    assert [clock.place(stamp, 0, 60_000_000) for stamp in backlog] == list(backlog)


@pytest.mark.parametrize("jump_us", [-(10**9), -PERIOD_US, 10**9])
def test_a_jump_of_the_camera_clock_does_not_show(jump_us):
    clock = CameraClock()
    for number in range(20):
        now = number * PERIOD_US
        stamp = 2 * 10**9 + now + (jump_us if number >= 10 else 0)
        assert clock.place(stamp, now - 100, now) == now


def test_a_frame_that_waited_in_the_camera_keeps_its_age():
    clock = CameraClock()
    clock.place(0, -100, 0)
    assert clock.place(PERIOD_US, 4_999_900, 5_000_000) == pytest.approx(PERIOD_US, abs=100)
    clock.place(2 * PERIOD_US, 5_000_900, 5_001_000)
    assert clock.late_for_us == 1000
    assert clock.place(5_002_000, 5_001_900, 5_002_000) == 5_002_000
    assert clock.late_for_us is None


@pytest.mark.parametrize("step_s", [-3600, 3600])
def test_unix_time_follows_a_step(monkeypatch, step_s):
    clock, real = UnixClock(), time.time_ns
    before = clock.offset_us()
    monkeypatch.setattr(time, "time_ns", lambda: real() + step_s * 10**9)
    assert (clock.offset_us() - before) / 1e6 == pytest.approx(step_s, abs=5)
