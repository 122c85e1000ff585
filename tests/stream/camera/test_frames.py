"""Frames through harvesters: right pixels, ids and times, and every loss in its place."""

import time

import numpy as np
import pytest

from meltwatch_stream.camera.acquisition import FEWEST_BUFFERS
from meltwatch_stream.clock import MAX_LAG_S
from tests.producer.packing import depth
from tests.stream.camera.watching import VIKY


@pytest.mark.parametrize(
    "name",
    ["Mono8", "Mono10", "Mono10p", "Mono10Packed", "Mono12p", "Mono12Packed", "Mono14p", "Mono16"],
)
@pytest.mark.parametrize(("padding", "image_offset"), [(0, 0), (3, 17)])
def test_pixels_arrive_exactly(replay, watch, name, padding, image_offset):
    frames = np.random.default_rng(1).integers(2 ** depth(name), size=(3, 9, 20))
    camera = replay(frames, fps=2000, pixel_format=name, padding=padding, image_offset=image_offset)
    run = watch(camera.cti).more_frames()
    assert run.batch.full_scale == 2 ** depth(name) - 1
    for seen in run.seen:
        np.testing.assert_array_equal(seen.frame, frames[seen.seq % 3])


def test_colour_arrives_as_grey(replay, watch):
    red = np.broadcast_to(np.array([200, 0, 0], np.uint8), (1, 6, 8, 3))
    run = watch(replay(red, pixel_format="RGB8", padding=2).cti).more_frames(1)
    np.testing.assert_array_equal(run.seen[0].frame, np.full((6, 8), 60))


def test_frames_stay_valid_until_the_next_take(replay, watch):
    run = watch(replay(fps=2000).cti).more_frames()
    time.sleep(0.05)
    np.testing.assert_array_equal(run.batch.frames[-1], run.seen[-1].frame)


@pytest.mark.parametrize("has_counter", [True, False])
@pytest.mark.parametrize("tick_hz", [10**9, 0])
def test_each_loss_is_counted_once_by_cause(replay, watch, patient, has_counter, tick_hz):
    camera = replay(fps=1000, has_counter=has_counter, tick_hz=tick_hz)
    run = watch(camera.cti).more_frames()
    for drops, incompletes in (3, 0), (0, 2), (4, 5), (1, 1):
        camera.drop(drops)
        camera.incomplete(incompletes)
        time.sleep(0.02)
        run.more_frames(30)
    run.settle(camera)
    assert run.lost == {"dropped": 8, "incomplete": 8}
    assert [seen.camera_id for seen in run.seen] == [seen.seq + 1 for seen in run.seen]


@pytest.mark.parametrize(("bits", "first"), [(16, 1), (32, 0), (64, 0)])
def test_a_wrap_around_hides_no_loss_and_adds_none(replay, watch, patient, bits, first):
    camera = replay(fps=1000, id_bits=bits)
    camera.jump_to_id(2**bits - 5)
    camera.stop_after(3)
    run = watch(camera.cti, silence_timeout_s=60).more_frames(3)
    camera.drop(4)
    time.sleep(0.01)
    camera.stop_after(None)
    run.more_frames().settle(camera)
    assert run.lost == {"dropped": 4}
    assert run.seen[3].camera_id == first + 2


def test_a_restart_of_ids_and_clock_is_no_loss(replay, watch, patient):
    camera = replay(fps=1000)
    run = watch(camera.cti).more_frames(50)
    camera.jump_to_id(1)
    camera.reset_clock()
    run.more_frames(20).settle(camera)
    assert not run.lost
    assert [seen.camera_id for seen in run.seen].count(1) == 2
    assert np.all(np.diff([seen.t_us for seen in run.seen]) >= 0)


@pytest.mark.parametrize("tick_hz", [10**9, 125_000_000, 0])
def test_times_are_unix_microseconds(replay, watch, patient, tick_hz):
    began_us = time.time_ns() // 1000
    run = watch(replay(fps=500, tick_hz=tick_hz).cti).more_frames(20)
    assert began_us < run.seen[0].t_us <= run.seen[-1].t_us < time.time_ns() // 1000 + 1000
    stamps = [seen.camera_t_us for seen in run.seen]
    if tick_hz:
        np.testing.assert_allclose(np.diff(stamps), 2000, atol=1)
    else:
        assert set(stamps) == {None}


@pytest.mark.parametrize("tick_hz", [10**9, 0])
def test_a_stalled_monitor_gets_fresh_frames_and_counts_the_rest(replay, watch, tick_hz):
    camera = replay(fps=1000, tick_hz=tick_hz)
    run = watch(camera.cti).more_frames(20)
    time.sleep(3 * MAX_LAG_S)
    resumed_us, before = time.time_ns() // 1000, len(run.seen)
    run.more_frames(20).settle(camera)
    assert run.seen[before].t_us > resumed_us - MAX_LAG_S * 1e6 - 1000
    assert run.seen[before].seq - run.seen[before - 1].seq > 400
    assert set(run.lost) == {"overrun"}
    assert camera["starved"] > 0
    assert not run.faults


@pytest.mark.parametrize("has_counter", [True, False])
def test_the_frames_taken_before_the_end_all_arrive(replay, watch, patient, has_counter):
    camera = replay(fps=1000, has_counter=has_counter)
    run = watch(camera.cti).more_frames()
    time.sleep(0.05)
    run.to_end().settle(camera)
    assert not run.lost


@pytest.mark.parametrize(("id_bits", "goes_on"), [(64, False), (0, False), (0, True)])
def test_frames_that_found_no_buffer_are_counted_by_time_where_no_id_shows_them(
    replay, watch, patient, id_bits, goes_on
):
    camera = replay(np.zeros((1, 500, 250), np.uint16), fps=50, id_bits=id_bits)
    run = watch(camera.cti, buffer_mb=1).more_frames()
    time.sleep(0.3)
    if goes_on:
        run.more_frames(8)
    run.to_end()
    assert camera["starved"] >= 10
    assert run.lost.keys() == {"overrun"}
    assert run.total - camera.sent in (0, 1)


def test_a_camera_without_a_free_buffer_is_not_silent(replay, watch, patient):
    camera = replay(np.zeros((1, 500, 250), np.uint16), fps=20)
    run = watch(camera.cti, buffer_mb=1, silence_timeout_s=0.2).more_frames(1)
    for _ in range(20):
        run.take(timeout_s=0)
        time.sleep(0.25)
        if len(run.take().frames) == FEWEST_BUFFERS:
            break
    time.sleep(0.25)
    assert len(run.batch.frames) == FEWEST_BUFFERS
    assert run.take(timeout_s=0).fault is None


def test_the_buffer_budget_holds(replay, watch, patient):
    camera = replay(np.zeros((1, 500, 200), np.uint16))
    run = watch(camera.cti, buffer_mb=2, trigger="Line1")
    run.until(lambda: camera["acquiring"])
    camera.trigger(30)  # all are exposed before any buffer comes back
    run.until(lambda: camera.sent == 30)
    assert camera["starved"] == 30 - 2_000_000 // (500 * 200 * 2)


@pytest.mark.parametrize(
    "settings", [{}, {"pixel_format": "Mono8"}, {"nodes": {"GenDCStreamingMode": "On"}}]
)
def test_an_independent_producer(watch, settings):
    region = {"width": 160, "height": 120}
    run = watch(VIKY, serial="1", fps=100, region=region, buffer_mb=50, **settings).more_frames()
    assert run.source.capture.fps == 100
    assert run.batch.full_scale == 255
    for seen in run.seen:
        # A square on white: a wrong stride or offset would shear or split it.
        rows, columns = np.nonzero(seen.frame != 255)
        assert seen.frame.shape == (120, 160)
        assert np.ptp(rows) == np.ptp(columns) == len(rows) ** 0.5 - 1
        assert seen.camera_id - seen.seq == run.seen[0].camera_id - run.seen[0].seq
