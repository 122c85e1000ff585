import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meltwatch_training import train
from meltwatch_training.augmentation.moving_least_squares import deform
from meltwatch_training.augmentation.pipeline import add_varied, vary
from meltwatch_training.augmentation.pool import POOL
from meltwatch_training.settings import AUGMENTATIONS
from tests.training.pools import FOREST, pool_dataset, pools

LABELS = np.array([0, 1] * 6)
HANDLES = np.array([0, 10, 10j, 10 + 10j, 4 + 7j])


def test_the_settings_name_the_whole_pool():
    assert sorted(AUGMENTATIONS) == sorted(POOL)


@pytest.mark.parametrize("name", POOL)
@pytest.mark.parametrize(
    ("dtype", "gain"), [(np.uint8, 1 / 16), (np.uint16, 1), (np.float32, 1e-3)]
)
def test_each_changes_frames_but_leaves_them_frames(name, dtype, gain):
    images = (gain * (pools(["wide", "tall"] * 6, (24, 40)) + 600)).astype(dtype)
    before, varied = images.copy(), vary(images, LABELS, name, seed=1, chance=0)
    np.testing.assert_array_equal(images, before)
    np.testing.assert_array_equal(varied, vary(images, LABELS, name, seed=1, chance=0))
    assert (varied.shape, varied.dtype) == (images.shape, dtype)
    assert (varied != images).any(axis=(1, 2)).mean() > 0.5
    assert varied.min() > 0 or name == "brightness", "black corners would give the copies away"
    assert varied.mean() == pytest.approx(images.mean(), rel=0.15)


def test_values_at_the_ends_of_the_range_do_not_wrap_around():
    images = np.zeros((12, 16, 16), np.uint8)
    images[:, 8:] = 255
    varied = vary(images, LABELS, "gaussian-noise,brightness", seed=0, chance=1)
    assert varied[:, :8].max() < 128 < varied[:, 8:].min()


def test_mixing_stays_within_the_class():
    images = np.broadcast_to(100.0 * LABELS[:, None, None], (12, 8, 8)).astype(np.float32)
    np.testing.assert_array_equal(vary(images, LABELS, "mix", seed=0, chance=1), images)


def test_copies_are_added_to_the_originals():
    images = pools(["wide", "tall"] * 6)
    more, labels = add_varied(images, LABELS, "transpose", seed=0)
    np.testing.assert_array_equal(more, np.concatenate([images, images.transpose(0, 2, 1)]))
    np.testing.assert_array_equal(labels, [*LABELS, *LABELS])


def test_moving_least_squares_takes_each_handle_to_its_target():
    targets = HANDLES + np.array([1, -1j, 0.5, 2j, -1])
    np.testing.assert_allclose(deform(HANDLES, HANDLES, targets), targets, atol=1e-6)


@given(st.floats(-3, 3), st.complex_numbers(max_magnitude=9), st.complex_numbers(max_magnitude=20))
def test_moving_least_squares_follows_a_rigid_motion_exactly(angle, shift, point):
    turn = np.exp(1j * angle)
    moved = deform(np.array([point]), HANDLES, turn * HANDLES + shift)
    np.testing.assert_allclose(moved, turn * point + shift, atol=1e-5)


def test_training_learns_what_only_the_augmentation_shows():
    """Trained on wide pools alone, a model knows tall ones only from transposed copies."""
    dataset, tall = (
        pool_dataset(ok=60, wide=20),
        list(pools(["wide"] * 9, seed=5).transpose(0, 2, 1)),
    )

    def mean_score(augment):
        changes = {"augment": augment, "balance": "none", "novelty_weight": 0}
        return train(dataset, FOREST.model_copy(update=changes)).model.predict(tall).score.mean()

    assert mean_score("transpose") > mean_score(None)
