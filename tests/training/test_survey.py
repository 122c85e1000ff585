import tracemalloc

import numpy as np
import pytest

from meltwatch_models.errors import InputError
from meltwatch_training import Dataset, Example, load_dataset
from meltwatch_training.data.survey import survey
from tests.training.pools import pools, write_image


@pytest.mark.parametrize("suffix", [".png", ".TIF"])
def test_sixteen_bits_are_kept(tmp_path, suffix):
    frame = pools(["ok"])[0] * 16
    write_image(tmp_path / "ok" / f"frame{suffix}", frame)
    found = survey(load_dataset(tmp_path), [32])
    assert found.pixel_type == "uint16"
    np.testing.assert_array_equal(found.images[32][0], frame)


def test_mixed_sizes_are_resized():
    frames = [*pools(["ok"] * 2), *pools(["ok"], (40, 56))]
    found = survey(Dataset.from_frames(frames, ["ok"] * 3), [32])
    assert found.preparations[32].frame_size is None
    np.testing.assert_array_equal(found.images[32], found.preparations[32].apply(frames))


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (np.zeros((32, 32), np.uint8), "frame 1 has uint8 pixels, but frame 0 has float32"),
        (np.full((32, 32), np.nan, np.float32), "frame 1 has pixels that are not numbers"),
        (np.zeros((2, 2), np.float32), "frame 1 is 2×2"),
        (np.zeros((32, 32, 3), np.float32), "frames must be"),
    ],
)
def test_an_odd_frame_is_named(odd, message):
    dataset = Dataset.from_frames([np.zeros((32, 32), np.float32), odd], ["ok", "ok"])
    with pytest.raises(InputError, match=message):
        survey(dataset, [32])


def test_full_frames_are_not_kept():
    examples = [Example(str(n), lambda: np.ones((512, 512), np.uint16), "ok") for n in range(100)]
    tracemalloc.start()
    survey(Dataset.of(examples), [32])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 512 * 512 * 2


def test_large_sets_go_to_a_temporary_file(monkeypatch):
    monkeypatch.setattr("meltwatch_training.data.survey._IN_MEMORY_BYTES", 1000)
    frames = pools(["ok"] * 4)
    images = survey(Dataset.from_frames(frames, ["ok"] * 4), [32]).images[32]
    assert isinstance(images, np.memmap)
    np.testing.assert_array_equal(images, frames)
