import struct
import sys
from contextlib import closing

import av
import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile

from meltwatch_models.errors import InputError
from meltwatch_models.formats import png
from meltwatch_models.formats.palettes import Palette
from meltwatch_models.frames import FrameFile, list_images, read_image
from meltwatch_models.open_files import OpenFiles
from meltwatch_models.threaded import map_ahead
from tests.rig.videos import write_video

STACK = np.random.default_rng(0).integers(0, 4096, (6, 16, 24)).astype(np.uint16)
STEPS = np.arange(60, dtype=np.uint8)[:, None, None] * 4 + np.zeros((32, 48), np.uint8)
GLOW = (255 * np.exp(-((np.indices((64, 64)) - 30) ** 2).sum(axis=0) / 200)).astype(np.uint8)
JET = cv2.applyColorMap(GLOW, cv2.COLORMAP_JET)
H264 = {"codec": "libx264", "stored": "yuv420p", "g": 12, "bf": 2, "crf": 5}


def read_all(path, order=None):
    with closing(FrameFile(path, threaded=True)) as file:
        return np.array([file.read(page) for page in order or range(len(file))])


def with_thumbnails(path):
    with tifffile.TiffWriter(path) as tiff:
        for frame in STACK:
            tiff.write(frame, metadata=None)
            tiff.write(frame[::4, ::4].astype(np.uint8), subfiletype=1, metadata=None)


def photron(path, bits=16):
    path.write_bytes(
        b"\0CIHX<cih><imageDataInfo><resolution><width>24</width><height>16</height></resolution>"
        b"<colorInfo><bit>%d</bit></colorInfo></imageDataInfo><frameInfo><totalFrame>6"
        b"</totalFrame></frameInfo><recordInfo><recordRate>500</recordRate></recordInfo></cih>"
        % bits
    )
    a, b = STACK.reshape(-1, 2).T
    packed = np.column_stack([a >> 4, (a & 15) << 4 | b >> 8, b & 255]).astype(np.uint8)
    path.with_suffix(".mraw").write_bytes((STACK if bits == 16 else packed).tobytes())


WRITERS = {
    "one-page.tif": lambda path: tifffile.imwrite(path, STACK, imagej=True, truncate=True),
    "big-end.tif": lambda p: tifffile.imwrite(p, STACK, byteorder=">", truncate=True),
    "thumbnails.tif": with_thumbnails,
    "white.tif": lambda path: tifffile.imwrite(path, ~STACK, photometric="miniswhite"),
    "stack.npz": lambda path: np.savez_compressed(path, time=np.arange(6), frames=STACK),
    "columns.npy": lambda path: np.save(path, np.asfortranarray(STACK)),
    "channel.npy": lambda path: np.save(path, STACK[:, None]),
    "grey-12.mkv": lambda path: write_video(path, STACK, stored="gray12le"),
    "png-16.avi": lambda path: write_video(path, STACK, "png", "gray16be"),
    "deep.cihx": photron,
    "packed.cihx": lambda path: photron(path, 12),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_recording_keeps_its_frames_and_values_however_it_is_saved(tmp_path, name):
    WRITERS[name](tmp_path / name)
    np.testing.assert_array_equal(read_all(tmp_path / name), STACK, strict=True)
    np.testing.assert_array_equal(read_all(tmp_path / name, [4, 1, 1, 5]), STACK[[4, 1, 1, 5]])


def test_single_frames_as_pgm_text_and_deep_jpeg(tmp_path):
    cv2.imwrite(tmp_path / "a.pgm", STACK[0])
    np.savetxt(tmp_path / "a.txt", STACK[0], "%d", "\t", encoding="utf-16")
    jpeg = imagecodecs.jpeg8_encode(STACK[0], 100, bitspersample=12)
    (tmp_path / "a.jpg").write_bytes(jpeg)
    for name, error in (("a.pgm", 0), ("a.txt", 0), ("a.jpg", 2)):
        assert np.abs(read_image(tmp_path / name) - STACK[0].astype(int)).max() <= error


@pytest.mark.parametrize("frame", [GLOW, GLOW * np.uint16(16)])
def test_a_png_is_read_as_libpng_reads_it_and_damage_is_noticed(tmp_path, frame):
    content = bytearray(imagecodecs.png_encode(frame))
    (tmp_path / "a.png").write_bytes(content)
    assert len(png.uncompressed(bytes(content))) > frame.nbytes > len(content)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), frame, strict=True)
    content[len(content) // 2] ^= 4
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_image(tmp_path / "a.png")


def test_half_floats_are_read_without_a_warning(tmp_path):
    np.save(tmp_path / "a.npy", np.full((8, 8), 20.5, np.float16))
    assert read_image(tmp_path / "a.npy")[0, 0] == 20.5


@pytest.mark.parametrize("name", ["one-page.tif", "channel.npy"])
def test_a_cut_stack_gives_what_it_has_and_reports_the_rest(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: -STACK[0].nbytes * 2])
    np.testing.assert_array_equal(read_all(path, [0, 1, 2]), STACK[:3])
    with pytest.raises(InputError, match="cut short"):
        read_all(path, [5])


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.avi", "v.ts", "v.h264"])
def test_any_frame_of_a_video_can_be_asked_for(tmp_path, name):
    path, order = write_video(tmp_path / name, STEPS, **H264), [0, 59, 13, 12, 11, 40, 41, 3]
    np.testing.assert_allclose(read_all(path), STEPS, atol=1)
    np.testing.assert_allclose(read_all(path, order), STEPS[order], atol=1)


@pytest.mark.parametrize(
    ("name", "options", "stamps"),
    [
        ("paused.mkv", H264, [*range(20), *range(50, 90)]),
        ("paused.avi", {"codec": "mjpeg", "stored": "yuvj420p"}, [*range(20), *range(50, 90)]),
        ("longer-sound.mkv", H264 | {"sound_s": 4}, [*range(60)]),
        ("trimmed.mp4", H264, [*range(-15, 45)]),
    ],
)
def test_an_intact_video_is_not_taken_for_a_cut_one(tmp_path, name, options, stamps):
    path = write_video(tmp_path / name, STEPS, stamps=stamps, **options)
    shown = np.array(stamps) >= 0
    np.testing.assert_allclose(read_all(path), STEPS[shown], atol=2)
    with closing(FrameFile(path)) as file:
        np.testing.assert_allclose(file.pages.times_s, np.array(stamps)[shown] / 25, atol=1e-3)
        assert file.pages.fps == 25


def test_a_damaged_packet_costs_its_own_frame_and_shifts_no_other(tmp_path):
    path = write_video(tmp_path / "v.avi", STACK, "png", "gray16be")
    before, *rest = path.read_bytes().split(b"IHDR", 3)
    path.write_bytes(b"IHDR".join([before, *rest[:2]]) + b"junk" + rest[2])
    np.testing.assert_array_equal(read_all(path, [0, 1, 3, 4, 5]), STACK[[0, 1, 3, 4, 5]])
    with pytest.raises(InputError, match="damaged at frame 2 of 6"):
        read_all(path)


def test_threads_that_share_a_video_never_decode_it_anew(tmp_path, monkeypatch):
    frames = np.tile(STEPS, (10, 1, 1))
    path = write_video(tmp_path / "v.mp4", frames, **H264 | {"g": 1000, "sc_threshold": 0})
    opened, open_video = [], av.open
    monkeypatch.setattr(av, "open", lambda *a, **k: opened.append(a) or open_video(*a, **k))
    monkeypatch.setattr("meltwatch_models.threaded._WORTH_A_THREAD_S", 0)
    monkeypatch.setattr("meltwatch_models.threaded.THREADS", 4)
    with (
        closing(OpenFiles()) as files,
        map_ahead(lambda page: files.read(path, page), range(600)) as read,
    ):
        np.testing.assert_allclose(list(read), frames, atol=2)
    assert len(opened) <= 10


def test_an_optris_snapshot_gives_its_temperatures_and_not_its_colours(tmp_path):
    tenths = STACK[0] + 6000
    hidden = np.dstack([tenths * 0, tenths >> 8, tenths & 255, tenths * 0]).astype(np.uint8)
    note = struct.pack("<8x2H14x2H4x", 24, 16, 1, 1000)
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(JET, extratags=[(37500, 7, len(note), note, True)], metadata=None)
        tiff.write(hidden, metadata=None)
    np.testing.assert_allclose(read_image(tmp_path / "a.tif"), STACK[0] / 10 + 500, rtol=1e-6)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.mp4"])
def test_false_colours_are_told_and_a_named_palette_undoes_them(tmp_path, caplog, name):
    if name == "a.mp4":
        write_video(tmp_path / name, [JET[..., ::-1]], **H264)
    else:
        cv2.imwrite(tmp_path / name, JET)
    values = read_image(tmp_path / name, palette=Palette(colours="jet", range=(600, 1875)))
    assert np.abs(values - (600 + 5.0 * GLOW)).mean() < (1e-3 if name == "a.png" else 10)
    assert not caplog.text
    read_image(tmp_path / name)
    assert "false colours" in caplog.text


def test_a_colour_camera_is_not_taken_for_false_colours(tmp_path, caplog):
    cv2.imwrite(tmp_path / "a.png", np.dstack([GLOW // 8, GLOW // 2, GLOW // 2 + 120]))
    read_image(tmp_path / "a.png")
    assert not caplog.text


def test_formats_that_are_not_read_name_their_maker_and_the_export(tmp_path, monkeypatch):
    (tmp_path / "a.csq").write_bytes(b"FFF\0")
    with pytest.raises(InputError, match=r"FLIR sequence; export .* TIFF"):
        read_image(*list_images(tmp_path))
    jpeg = cv2.imencode(".jpg", JET)[1].tobytes()
    (tmp_path / "b.jpg").write_bytes(jpeg[:2] + b"\xff\xe1\0\x07FLIR\0" + jpeg[2:])
    monkeypatch.setitem(sys.modules, "flyr", None)
    with pytest.raises(InputError, match=r"radiometric.*meltwatch\[flir\]"):
        read_image(tmp_path / "b.jpg")


@pytest.mark.parametrize(
    ("name", "count", "peak"),
    [
        ("vendor-files/cine_legacy.cine", 97, None),
        ("vendor-files/beam.cihx", 4, 4095),
        ("vendor-files/IR_2412.jpg", 1, 35.25),
        ("off-axis-thermal/one-frame/picture.tiff", 1, 1800),
        ("odd-files/trimmed.mp4", 90, None),
    ],
)
def test_real_files(real_data, name, count, peak):
    frames = read_all(real_data / name)
    assert len(frames) == count
    assert peak is None or frames.max() == pytest.approx(peak, abs=0.01)
