import time

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from meltwatch_models.errors import InputError
from meltwatch_stream.settings import Settings
from meltwatch_stream.sources.opening import open_reader, open_source
from meltwatch_stream.sources.replay import Replay

FRAMES = np.arange(30, dtype=np.uint16)[:, None, None] * 100 + np.full((48, 64), 1000, np.uint16)


def write_video(path, frames=FRAMES, codec="FFV1"):
    depth = cv2.CV_16U if frames.dtype == np.uint16 else cv2.CV_8U
    options = [cv2.VIDEOWRITER_PROP_DEPTH, depth, cv2.VIDEOWRITER_PROP_IS_COLOR, 0]
    writer = cv2.VideoWriter(
        path, cv2.CAP_FFMPEG, cv2.VideoWriter_fourcc(*codec), 25, (64, 48), options
    )
    for frame in frames:
        writer.write(frame)
    writer.release()


def write_folder(path):
    path.mkdir()
    for index, frame in enumerate(FRAMES):
        cv2.imwrite(path / f"frame{index}.png", frame)


@pytest.fixture(scope="module", params=["folder", "v.mkv", "s.tif", "s.npy"])
def stored(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("reader") / request.param
    writers = {"": write_folder, ".mkv": write_video}
    stack_writers = {".tif": tifffile.imwrite, ".npy": np.save}
    if path.suffix in writers:
        writers[path.suffix](path)
    else:
        stack_writers[path.suffix](path, FRAMES)
    return path


def play(replay, limit=7, pause_s=0):
    """Each frame's first pixel, or the cause of its loss."""
    played = []
    while True:
        batch = replay.take(limit, 0.05)
        assert len(batch.frames) == len(batch.t_us) <= limit
        played += [cause for cause, count in batch.lost.items() for _ in range(count)]
        played += [int(frame[0, 0]) for frame in batch.frames]
        if batch.ended:
            replay.close()
            return played
        time.sleep(pause_s)


@given(limit=st.integers(1, 50), loop=st.integers(1, 3))
def test_every_kind_of_reel_plays_every_frame_in_order_at_full_depth(stored, limit, loop):
    assert play(Replay(open_reader(stored), loop=loop), limit) == FRAMES[:, 0, 0].tolist() * loop


@pytest.mark.parametrize("fps", [None, 100])
def test_a_replay_that_is_ended_still_gives_the_frames_that_were_due(tmp_path, fps):
    np.save(tmp_path / "s.npy", FRAMES)
    replay, began_s = Replay(open_reader(tmp_path / "s.npy"), fps, 1000), time.perf_counter()
    replay.take(1, 1)
    time.sleep(0.05)
    replay.end()
    most = (time.perf_counter() - began_s) * (fps or 0)
    assert min(5, most) <= len(play(replay)) <= most


def test_a_paced_replay_loses_what_a_slow_reader_leaves_and_accounts_for_it(stored, monkeypatch):
    monkeypatch.setattr("meltwatch_stream.sources.replay.DECODED_BYTES", 0)
    played = play(Replay(open_reader(stored), fps=300, loop=4), limit=2, pause_s=0.1)
    assert "overrun" in played
    expected = FRAMES[:, 0, 0].tolist() * 4
    assert all(ours in (wanted, "overrun") for ours, wanted in zip(played, expected, strict=True))


def test_a_paced_frame_has_its_scheduled_time(stored):
    replay = Replay(open_reader(stored), fps=1000)
    replay.take(1, 1)
    time.sleep(0.02)
    assert np.diff(replay.take(5, 1).t_us) == pytest.approx([1000] * 4, abs=1)
    replay.close()


def test_an_unreadable_image_is_one_counted_loss(tmp_path):
    write_folder(tmp_path / "frames")
    (tmp_path / "frames" / "frame9.png").write_bytes(b"junk")
    replay = Replay(open_reader(tmp_path / "frames"))
    assert play(replay)[8:11] == [1800, "unreadable", 2000]
    assert "frame9.png" in str(replay.first_error)


@pytest.mark.parametrize(("name", "codec"), [("v.mkv", "FFV1"), ("v.avi", "MJPG")])
def test_the_missing_end_of_a_truncated_video_is_counted(tmp_path, name, codec):
    write_video(
        tmp_path / name, np.random.default_rng(0).integers(0, 255, FRAMES.shape, np.uint8), codec
    )
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2])
    replay = Replay(open_reader(tmp_path / name))
    played = play(replay)
    assert len(played) == 30
    assert played[0] != "unreadable" == played[-1]
    assert "cut short" in str(replay.first_error)


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone", "does not exist"), ("empty", "holds no"), ("a.mp4", "not a readable")],
)
def test_what_is_no_source_is_named(tmp_path, name, message):
    (tmp_path / "a.mp4").write_bytes(b"junk")
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match=message):
        open_reader(tmp_path / name)


def test_a_real_video_is_read_whole(real_data):
    assert "unreadable" not in (
        played := play(Replay(open_reader(real_data / "wire-arc-video" / "compressed_0mm.mp4")))
    )
    assert len(played) == 496


def test_a_miswritten_sim_is_told_the_spelling_and_a_folder_of_that_name_plays(tmp_path):
    settings = Settings(source=str(tmp_path / "Sim"))
    with pytest.raises(InputError, match="write just `sim`"):
        open_source(settings, settings.camera)
    write_folder(tmp_path / "Sim")
    assert len(play(open_source(settings, settings.camera))) == len(FRAMES)
