import doctest

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import AffinityPropagation

from meltwatch_models.errors import InputError
from meltwatch_training import Cada
from meltwatch_training.balancers import cada as module
from meltwatch_training.balancers.clustering import find_exemplars
from meltwatch_training.balancers.rotation import rotate
from tests.training.pools import mixed_labels, pools


def two_kinds(**counts):
    """Defects that CADA sees as one class, and their true kinds."""
    kinds = mixed_labels(ok=120, **counts)
    return pools(kinds), kinds != "ok", kinds


def copied(cada, kinds):
    return kinds[cada.sample_indices_[len(kinds) :]]


def test_the_example_in_the_docstring_runs():
    result = doctest.testmod(module)
    assert result.attempted > 0
    assert result.failed == 0


def test_copies_come_from_the_clusters_that_are_missed():
    images, labels, kinds = two_kinds(wide=14, faint=8)
    cada = Cada(spread=0).fit(images, labels)
    assert set(copied(cada, kinds)) == {"faint"}
    assert cada.clusters_[0].chosen
    assert "missed repeatedly" in cada.clusters_[0].reason
    assert not cada.clusters_[-1].chosen
    assert cada.clusters_[-1].copies == 0


def test_spread_keeps_a_share_for_the_easy_kinds():
    images, labels, kinds = two_kinds(wide=14, faint=8)
    share = np.mean(copied(Cada(spread=0.5).fit(images, labels), kinds) == "wide")
    assert share == pytest.approx(0.5 * 14 / 22, abs=0.03)


def test_logged_mistakes_count_as_misses():
    images, labels, kinds = two_kinds(wide=14, tall=14)
    plain = Cada(spread=0).fit(images, labels)
    assert set(copied(plain, kinds)) == {"wide", "tall"}
    assert plain.clusters_[0].reason.startswith("no frame")
    told = Cada(spread=0).fit(images, labels, mistakes=kinds == "tall")
    assert set(copied(told, kinds)) == {"tall"}


def test_when_every_frame_is_missed_all_are_copied_evenly():
    images, labels, _ = two_kinds(faint=12)
    cada = Cada(spread=0).fit(images, labels, mistakes=labels)
    assert cada.clusters_[0].reason.startswith("every frame")
    assert set(np.bincount(cada.sample_indices_)[labels]) == {10}


def test_phase_one_keeps_groups_whole():
    images, labels, kinds = two_kinds(wide=10, tall=10)
    groups = np.where(labels, kinds, np.arange(len(kinds)) % 9)
    cada = Cada().fit(images, labels, groups=groups)
    assert [len(set(cada.tests_[kinds == kind])) for kind in ("wide", "tall")] == [1, 1]
    assert cada.tests_[labels].sum() == 10 * 10


@settings(max_examples=20)
@given(st.lists(st.integers(1, 7), min_size=1, max_size=3), st.booleans(), st.booleans())
def test_any_small_set_comes_out_balanced(defects, identical, colour):
    labels = np.repeat(np.arange(len(defects) + 1), [8, *defects])
    shape = (len(labels), 9, 12, 3) if colour else (len(labels), 9, 12)
    images = np.random.default_rng(0).integers(0, 1 if identical else 255, shape, np.uint8)
    cada = Cada(splits=2, trees=2)
    more_images, more_labels = cada.fit_resample(images, labels)
    assert set(np.bincount(more_labels)) == {8}
    assert more_images.shape[1:] == shape[1:]
    members = sorted(member for cluster in cada.clusters_ for member in cluster.members)
    assert members == list(np.flatnonzero(labels))


def test_fifty_thousand_defects():
    images = np.random.default_rng(0).integers(0, 255, (101_000, 8, 8), np.uint8)
    cada = Cada(splits=2, trees=2, embed=lambda some: some[:, 0, :2].astype(float))
    labels = cada.fit_resample(images, np.arange(len(images)) < 50_000)[1]
    assert labels.sum() == 51_000
    assert len(cada.clusters_) > 1


def test_clustering_that_does_not_converge_gives_one_cluster(monkeypatch):
    def never_converging(**options):
        return AffinityPropagation(**options | {"max_iter": 2})

    monkeypatch.setattr(
        "meltwatch_training.balancers.clustering.AffinityPropagation", never_converging
    )
    assert set(find_exemplars(np.array([[0.0], [1], [5], [9], [10]]), 0)) == {2}


def test_rotation_leaves_no_black_corners():
    images = pools(["wide"] * 2)
    turned = rotate(images, np.array([45.0, 90.0]))
    assert turned.min() >= images.min()
    np.testing.assert_array_equal(turned[1], np.rot90(images[1]))


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.zeros((4, 64)), [0, 0, 0, 1], "CADA takes numeric images"),
        (np.zeros((4, 8, 8)), [0, 1], "one value for each of the 4 images"),
        (np.zeros((4, 8, 8)), [0, 0, 0, 0], "at least one other class"),
    ],
)
def test_bad_input_is_explained(X, y, message):
    with pytest.raises(InputError, match=message):
        Cada().fit_resample(X, y)
