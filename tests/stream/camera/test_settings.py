import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from meltwatch_models.errors import InputError
from meltwatch_stream.camera import CameraSettings, CameraSource
from tests.stream.camera.watching import FRAMES, VIKY


def test_settings_reach_the_camera_and_are_read_back(replay, watch):
    camera = replay(pixel_format="Mono12", also=["Mono8"])
    run = watch(
        camera.cti,
        exposure_us=300,
        gain_db=4.5,
        fps=1000,
        pixel_format="Mono8",
        region={"x": 8, "y": 3, "width": 16, "height": 10},
        nodes={"BlackLevel": 12, "ExposureAuto": "Off"},
    ).more_frames()
    assert run.source.capture.fps == 1000
    assert run.source.capture.camera == {
        "PixelFormat": "Mono8",
        "Width": 16,
        "Height": 10,
        "OffsetX": 8,
        "OffsetY": 3,
        "ExposureAuto": "Off",
        "ExposureTime": 300,
        "Gain": 4.5,
        "BlackLevel": 12,
    }
    first = run.seen[0]
    np.testing.assert_array_equal(first.frame, FRAMES[first.seq % 7, 3:13, 8:24] >> 4)


@st.composite
def valid(draw):
    fps = draw(st.integers(1, 20_000))
    columns, height = draw(st.integers(1, 8)), draw(st.integers(1, 21))
    region = {"width": 4 * columns, "x": 4 * draw(st.integers(0, 8 - columns))}
    region |= {"height": height, "y": draw(st.integers(0, 21 - height))}
    exposure_us = 2 * draw(st.integers(2, (10**6 // fps - 11) // 2))
    return {"fps": fps, "exposure_us": exposure_us, "region": region}


def test_any_valid_settings_can_follow_any_others(replay, watch):
    camera = replay()
    source = watch(camera.cti).source

    @settings(suppress_health_check=[HealthCheck.too_slow])
    @given(valid())
    def check(wanted):
        source.reconfigure(CameraSettings(producers=[camera.cti], **wanted))
        region = {"x": camera["offset_x"], "y": camera["offset_y"]}
        region |= {"width": camera["width"], "height": camera["height"]}
        assert {
            "fps": camera["fps"],
            "exposure_us": camera["exposure_us"],
            "region": region,
        } == wanted

    check()


def test_what_another_program_left_in_the_camera_is_no_obstacle(replay, watch):
    camera = replay()
    camera._set(offset_x=16, width=16, exposure_auto=1, exposure_us=4000, trigger_mode=1)
    run = watch(camera.cti, region={"width": 32, "height": 21}, fps=5000, exposure_us=50)
    run.more_frames().settle(camera)
    assert (camera["fps"], camera["exposure_us"]) == (5000, 50)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (
            {"exposure_us": 90000, "fps": 100},
            "exposure_us is 90000, but this camera allows 4 to 9990",
        ),
        ({"exposure_us": 5}, "camera.exposure_us is 5, but this camera made it 4"),
        ({"fps": 5000}, "camera.fps is 5000, but this camera allows 0.1 to 990"),
        ({"gain_db": -1}, "camera.gain_db is -1, but this camera allows 0 to 24"),
        ({"pixel_format": "Mono9"}, "pixel_format is Mono9, but this camera allows Mono16, Mono8s"),
        ({"pixel_format": "Mono8s"}, "cannot decode; set camera.pixel_format to one of: Mono16$"),
        ({"region": {"width": 30, "height": 8}}, "is 30, .* 4 to 32 in steps of 4; use 28 or 32$"),
        ({"region": {"width": 34, "height": 8}}, "width is 34, .* allows 4 to 32 in steps of 4$"),
        ({"region": {"x": 20, "width": 16, "height": 8}}, "region.x is 20, .* allows 0 to 16"),
        ({"trigger": "Line7"}, "camera.trigger is Line7, but this camera allows Line0, Line1"),
        ({"nodes": {"BlakLevel": 1}}, "has no BlakLevel node; the nearest is BlackLevel"),
        ({"nodes": {"BlackLevel": "high"}}, "nodes.BlackLevel is high, .* allows 0 to 255"),
        ({"nodes": {"BlackLevel": 1.5}}, "allows 0 to 255 in steps of 1"),
        ({"nodes": {"ResultingFrameRate": 5}}, "does not let ResultingFrameRate be changed"),
        ({"nodes": {"AcquisitionStop": 1}}, "takes only true"),
        ({"nodes": {"Gain": 1}, "gain_db": 2}, "nodes.Gain is 1, but this camera made it 2"),
        ({"nodes": {"DeviceLinkThroughputLimit": 13440}, "fps": 50}, "this camera reaches 10 "),
    ],
)
def test_a_wrong_setting_is_named_with_what_is_allowed(replay, watch, wrong, message):
    camera = replay(also=["Mono8s"])
    with pytest.raises(InputError, match=message):
        CameraSource(CameraSettings(producers=[camera.cti], **wrong))
    # It is released, and as it was.
    assert watch(camera.cti).source.capture.camera["ExposureTime"] == 1000


def test_slight_rounding_is_told(replay, watch, caplog):
    source = watch(replay().cti, exposure_us=501).source
    assert caplog.messages == ["camera.exposure_us is 501, but this camera made it 500"]
    assert source.capture.camera["ExposureTime"] == 500


def test_a_node_may_depend_on_a_named_setting(replay, watch):
    camera = replay()
    watch(camera.cti, fps=10, nodes={"ExposureTime": 50_000})
    assert camera["exposure_us"] == 50_000


def test_automatic_exposure_is_not_recorded_as_fixed(replay, watch):
    capture = watch(replay().cti, nodes={"ExposureAuto": "Continuous"}).source.capture
    assert "ExposureTime" not in capture.camera


def test_switching_settings_while_running(replay, watch):
    camera = replay(fps=1000)
    run = watch(camera.cti, gain_db=6).more_frames()
    run.source.reconfigure(CameraSettings(producers=[camera.cti], exposure_us=100))
    run.more_frames()
    assert (camera["gain_db"], run.source.capture.camera["ExposureTime"]) == (0, 100)

    capture = run.source.capture
    for wrong in {"exposure_us": 200, "gain_db": 99}, {"serial": "R2"}:
        with pytest.raises(InputError):
            run.source.reconfigure(CameraSettings(producers=[camera.cti], **wrong))
    run.more_frames().settle(camera)
    assert (camera["exposure_us"], run.source.capture) == (100, capture)


def test_frames_change_size_with_the_settings(replay, watch):
    camera = replay()
    run = watch(camera.cti).more_frames(1)
    run.source.reconfigure(CameraSettings(producers=[camera.cti], region={"width": 8, "height": 5}))
    assert run.more_frames(1).seen[-1].frame.shape == (5, 8)


def test_an_independent_producer_states_its_limits():
    with pytest.raises(InputError, match=r"camera\.fps is 900, but this camera allows 1 to 200"):
        CameraSource(CameraSettings(producers=[VIKY], serial="0", fps=900))
    with pytest.raises(InputError, match="has no ExposureTime node"):
        CameraSource(CameraSettings(producers=[VIKY], serial="0", exposure_us=10))


@pytest.mark.parametrize(
    "wrong",
    [{"exposure": 1}, {"fps": 0}, {"gain_db": float("nan")}, {"fps": 9, "trigger": "Line0"}],
)
def test_nonsense_is_refused_without_a_camera(wrong):
    with pytest.raises(ValidationError):
        CameraSettings(**wrong)


def test_selectors_and_switches_of_an_independent_producer(watch):
    with pytest.raises(InputError, match="ChunkEnable is 0, but this camera allows true or false"):
        watch(VIKY, serial="2", nodes={"ChunkSelector": "NrBounces", "ChunkEnable": 0})
    run = watch(VIKY, serial="2", nodes={"ChunkSelector": "NrBounces", "ChunkEnable": False})
    assert run.source._connection._nodes.read("ChunkEnable") is False
