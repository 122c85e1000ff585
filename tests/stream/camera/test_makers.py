"""What real cameras and producers do otherwise than the standard suggests."""

import time

import pytest

from meltwatch_models.errors import InputError
from meltwatch_stream.camera import CameraSettings
from meltwatch_stream.camera.makers import same_maker
from meltwatch_stream.camera.rate import RateMeter
from tests.stream.camera.watching import FRAMES


def stamping_errors_s(run):
    """How far each frame's `t_us` is from the camera's own account, against the first frame's."""
    offsets = [each.t_us - each.camera_t_us for each in run.seen]
    return [abs(offset - offsets[0]) / 1e6 for offset in offsets]


def test_frames_that_waited_in_the_cameras_memory_are_lost_and_not_stamped_fresh(replay, watch):
    camera = replay(fps=500, memory_frames=200)
    run = watch(camera.cti).more_frames(20)
    time.sleep(1.2)
    run.more_frames(100).settle(camera)
    assert camera["starved"] > 0
    assert max(stamping_errors_s(run)) < 0.1
    assert run.lost.keys() == {"overrun"}
    assert run.lost["overrun"] >= 0.9 * 500


def test_a_memory_that_never_empties_is_emptied_by_a_new_stream(replay, watch, monkeypatch, caplog):
    """The link carries just the camera's rate, so the camera cannot catch up."""
    monkeypatch.setattr("meltwatch_stream.camera.acquisition.CATCH_UP_US", 200_000)
    camera = replay(fps=500, memory_frames=400)
    run = watch(camera.cti, nodes={"DeviceLinkThroughputLimit": 500 * FRAMES[0].nbytes})
    run.more_frames(20)
    time.sleep(1.1)
    run.more_frames(100).to_end()
    assert "kept arriving late" in caplog.text
    assert max(stamping_errors_s(run)) < 0.1
    assert run.total == pytest.approx(camera.sent, abs=25)


def test_a_camera_clock_that_slipped_back_blinds_only_briefly(replay, watch, monkeypatch):
    monkeypatch.setattr("meltwatch_stream.camera.acquisition.CATCH_UP_US", 100_000)
    camera = replay()
    run = watch(camera.cti, silence_timeout_s=60).more_frames()
    camera.silence()
    run.for_s(0.4)
    camera.set_clock_back(0.35)
    camera.silence(False)
    assert run.more_frames().lost["overrun"] > 0
    assert run.seen[-1].t_us / 1e6 == pytest.approx(time.time(), abs=0.3)


def test_a_camera_clock_that_cannot_be_trusted_can_be_left_out(replay, watch):
    last = watch(replay().cti, timestamps=False).more_frames().seen[-1]
    assert (last.camera_t_us, last.t_us / 1e6) == (None, pytest.approx(time.time(), abs=1))


@pytest.mark.parametrize(("source", "fps"), [("Freerun", 400), ("FixedRate", 200), ("Line1", None)])
def test_allied_vision_runs_free_with_the_trigger_on(replay, watch, source, fps):
    camera = replay(dialect="allied-vision")
    opened = watch(camera.cti, nodes={"TriggerSource": source}).source
    assert (camera["trigger_mode"], opened.capture.fps) == (1, fps)
    assert opened._connection.silence_s == (1 if fps else float("inf"))


@pytest.mark.parametrize(
    ("dialect", "black"), [("allied-vision", "BlackLevelValue"), ("basler-gige", "BlackLevelRaw")]
)
def test_gain_and_black_level_are_recorded_under_any_name(replay, watch, dialect, black):
    camera = replay(dialect=dialect)
    source = watch(camera.cti, nodes={"GainRaw": 136, black: 9}).source
    recorded = {k: v for k, v in source.capture.camera.items() if k.startswith(("Gain", "Black"))}
    assert recorded == {"GainRaw": 136, black: 9}
    for wrong, message in [
        ({"gain_db": 6}, r"set camera\.nodes\.GainRaw instead"),
        ({"nodes": {"Gain": 6}}, "has no Gain node; the nearest is GainRaw"),
    ]:
        with pytest.raises(InputError, match=message):
            source.reconfigure(CameraSettings(producers=[camera.cti], **wrong))


def test_a_gain_that_is_a_factor_is_converted(replay, watch):
    camera = replay(dialect="jai")
    source = watch(camera.cti, gain_db=12).source
    assert camera["gain_db"] == pytest.approx(3.981, abs=0.001)
    with pytest.raises(InputError, match=r"gain_db as a factor is 100, .* allows 1 to 16"):
        source.reconfigure(CameraSettings(producers=[camera.cti], gain_db=40))


@pytest.mark.parametrize("dialect", ["daheng", "point-grey"])
def test_a_rate_that_must_be_switched_on(replay, watch, dialect):
    camera = replay(dialect=dialect)
    switches = camera["rate_enabled"], camera["rate_auto"]
    source = watch(camera.cti).source
    assert source.capture.fps == 400
    source.reconfigure(CameraSettings(producers=[camera.cti], fps=50))
    assert (source.capture.fps, camera["rate_enabled"], camera["rate_auto"]) == (50, 1, 0)
    source.close()
    assert (camera["rate_enabled"], camera["rate_auto"]) == switches


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_misstated_rate_is_told_and_replaced(replay, watch, monkeypatch, caplog, factor):
    monkeypatch.setattr("meltwatch_stream.camera.rate.WINDOW_US", 100_000)
    camera = replay(fps=400, rate_factor=factor)
    run = watch(camera.cti).more_frames()
    camera.drop(7)
    run.until(lambda: run.source.capture.fps != 400)
    assert run.source.capture.fps == pytest.approx(400 * factor, rel=0.03)
    assert "does not keep its rate of 400 frames/s" in caplog.text
    run.settle(camera)


@pytest.mark.parametrize(("stated", "then"), [(102, 102), (None, 100)])
def test_pauses_and_small_differences_leave_the_rate(stated, then):
    meter, seen = RateMeter(stated), set()
    for number in range(1000):
        meter.observe(number, number * 10_000 + 700_000 * (number // 350))
        seen.add(meter.fps)
    assert seen == {stated, then}


@pytest.fixture
def two_producers(replay):
    """Another maker's producer and then the maker's own, which see the same camera."""
    other, own = replay(foreign=True), replay()
    own._set(serial=1)
    return other, own


def test_the_makers_own_producer_is_preferred(two_producers, watch, caplog):
    other, own = two_producers
    watch(other.cti, own.cti).more_frames(1)
    assert (other["opens"], own["opens"], caplog.messages) == (0, 1, [])


@pytest.mark.parametrize("failure", ["occupy", "refuse_to_stream"])
def test_the_next_producer_is_tried_with_a_warning(two_producers, watch, caplog, failure):
    other, own = two_producers
    getattr(own, failure)()
    watch(other.cti, own.cti).more_frames(1)
    assert (other["opens"], own.sent) == (1, 0)
    assert "watermark" in caplog.text


def test_makers_are_known_under_their_several_names():
    assert same_maker("Basler", "Basler AG")
    assert same_maker("Allied_Vision_Technologies", "AVT")
    assert same_maker("Point Grey Research", "Teledyne FLIR")
    assert not same_maker("Basler", "Balluff")
    assert not same_maker("The Imaging Source", "The Other Company")
