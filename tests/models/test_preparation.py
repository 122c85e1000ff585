import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meltwatch_models.errors import InputError
from meltwatch_models.preparation import Preparation


@given(st.integers(1, 600), st.integers(1, 600), st.sampled_from(["uint8", "uint16", "float32"]))
def test_each_result_is_the_mean_of_its_block_whatever_the_batch(height, width, pixel_type):
    frames = list(np.random.default_rng(0).uniform(0, 255, (3, height, width)).astype(pixel_type))
    preparation = Preparation.for_sizes([(height, width)])
    images, step = preparation.apply(frames), 2**preparation.halvings
    rows, columns = preparation.input_size
    blocks = np.array([frame[preparation.crop] for frame in frames]).reshape(
        3, rows, step, columns, step
    )
    np.testing.assert_allclose(
        images, blocks.mean(axis=(2, 4)), atol=0.5 * preparation.halvings + 1e-3
    )
    np.testing.assert_array_equal(images[1], preparation.apply(frames[1:2])[0])


@pytest.mark.parametrize("pixel_type", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("size", [(800, 1280), (1083, 1925), (130, 125), (40, 30_000)])
def test_working_in_strips_changes_no_bit(size, pixel_type):
    frame = np.random.default_rng(0).uniform(0, 255, size).astype(pixel_type)
    preparation = Preparation.for_sizes([size])
    whole = frame[preparation.crop]
    for _ in range(preparation.halvings):
        whole = cv2.resize(whole, None, None, 0.5, 0.5, cv2.INTER_AREA)
    np.testing.assert_array_equal(preparation.apply([frame])[0], whole)


def test_mixed_sizes_and_types_are_resized():
    frames = [np.full((30, 90), 7, np.uint8), np.full((200, 100), 4000, np.uint16)]
    images = Preparation.for_sizes([frame.shape for frame in frames]).apply(frames)
    assert images.shape == (2, 64, 64)
    assert images.mean(axis=(1, 2)).tolist() == [7, 4000]


def test_another_size_is_refused_by_name():
    with pytest.raises(InputError, match=r"are 64×48, but .* 201×200"):
        Preparation.for_sizes([(200, 201)]).apply([np.zeros((48, 64), np.uint8)])
