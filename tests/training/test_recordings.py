import numpy as np
import pytest

from meltwatch_models.errors import InputError
from meltwatch_stream.files.frame_sets import write_frame
from meltwatch_stream.store import originals
from meltwatch_stream.store.folder import DataFolder
from meltwatch_training import load_dataset
from tests.rig.videos import write_video

FRAMES = np.arange(5, dtype=np.uint16)[:, None, None] + np.full((16, 16), 1000, np.uint16)


def make(root, names):
    for path in (root / name for name in names.split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_video(path, FRAMES, fps=40) if path.suffix == ".mkv" else np.save(path, FRAMES)


@pytest.mark.parametrize(
    ("files", "data", "labels", "is_told"),
    [
        ("d/a.mkv d/b.npy", "d", "ok ok", True),
        ("d/a.mkv", "d/a.mkv", "ok", True),
        ("d/run1/frames.npy d/run2/frames.npy", "d", "ok ok", True),
        ("good/monday/a.mkv good/tuesday/b.mkv", "good", "good good", True),
        ("monday/a.mkv tuesday/b.mkv", "monday tuesday", "ok ok", True),
        ("d/ok/a.mkv d/dripping/b.npy", "d", "ok dripping", False),
        ("d/sound/a.mkv d/dripping/b.npy", "d", "sound dripping", False),
        ("ok/a.mkv dripping/b.mkv", "ok dripping", "ok dripping", True),
        ("ok/a.mkv dripping/b.mkv", "ok/a.mkv dripping/b.mkv", "ok dripping", True),
        ("ok.mkv dripping.mkv", "ok.mkv dripping.mkv", "ok dripping", True),
        ("d/ok/a.mkv d/pore/b.mkv pore/c.mkv", "d pore", "ok pore pore", True),
    ],
)
def test_recordings_get_their_class_and_a_group_each(
    tmp_path, caplog, files, data, labels, is_told
):
    make(tmp_path, files)
    dataset = load_dataset(*(tmp_path / name for name in data.split()))
    assert [each.label for each in dataset.examples[::5]] == labels.split()
    assert len(set(dataset.groups)) == len(labels.split())
    assert ("has no labels" in caplog.text) == is_told
    assert dataset.capture.fps == (40 if ".mkv" in files else None)
    np.testing.assert_array_equal([each.read() for each in dataset.examples[-5:]], FRAMES)


def test_loose_pictures_are_good_only_when_that_is_said(tmp_path):
    write_frame(tmp_path / "frames", "a", FRAMES[0])
    with pytest.raises(InputError, match="if they are all good, add --good 'frames'"):
        load_dataset(tmp_path / "frames")
    assert load_dataset(tmp_path / "frames", good="frames").classes == ("frames",)


def test_a_video_is_copied_whole_as_an_original_set(tmp_path):
    make(tmp_path, "a.mkv")
    listed = [originals.Listed(str(tmp_path / "a.mkv"), "ok", "a.mkv")]
    originals.write_list(tmp_path / "m.onnx", originals.FrameList("id", {}, listed))
    originals.take_in(
        folder := DataFolder(tmp_path / "cell", create=True), "id", tmp_path / "m.onnx"
    )
    copied = load_dataset(originals.place(folder, "id"))
    np.testing.assert_array_equal([each.read() for each in copied.examples], FRAMES)
