"""What sets ROS, RDA, COS and SMOTE apart. The contract suite has what they share."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn.over_sampling import SMOTE

from meltwatch_training.balancers.copying import Cos, Rda, Ros
from meltwatch_training.balancers.smote import Smote
from tests.training.pools import pools

NAMES = np.array(["ok"] * 60 + ["wide"] * 16 + ["tall"] * 4)
IMAGES, DEFECT = pools(NAMES), (NAMES != "ok").astype(int)


def is_original(images):
    return np.array([(image == IMAGES).all(axis=(1, 2)).any() for image in images])


@given(
    st.sampled_from([Ros, Rda, Cos, Smote]),
    st.lists(st.integers(1, 9), min_size=1, max_size=4),
    st.sampled_from([np.uint8, np.uint16, np.float32]),
)
def test_every_smaller_class_grows_to_the_majority(kind, counts, dtype):
    labels = np.repeat(range(len(counts)), counts)
    images = np.random.default_rng(0).uniform(0, 255, (len(labels), 8, 12)).astype(dtype)
    more, more_labels = kind(majority=0).fit_resample(images, labels)
    assert np.bincount(more_labels).tolist() == [max(count, counts[0]) for count in counts]
    assert (more.dtype, more.shape) == (dtype, (len(more_labels), 8, 12))


def test_ros_never_turns_and_rda_always_does():
    assert is_original(Ros(180).fit_resample(IMAGES, DEFECT)[0][80:]).all()
    rda = Rda(180)
    assert not is_original(rda.fit_resample(IMAGES, DEFECT)[0][80:]).any()
    assert np.bincount(rda.sample_indices_)[60:].tolist() == [3] * 20


def test_cos_evens_out_the_clusters():
    def two_kinds(images):
        return (images[:, 16].sum(axis=1) > images[:, :, 16].sum(axis=1))[:, None] + np.linspace(
            0, 0.01, len(images)
        ).reshape(-1, 1)

    kinds = NAMES[Cos(embed=two_kinds).fit(IMAGES, DEFECT).sample_indices_]
    assert np.sum(kinds == "tall") > np.sum(
        NAMES[Rda().fit(IMAGES, DEFECT).sample_indices_] == "tall"
    )
    assert np.sum(kinds != "ok") == 60


def test_smote_gives_imbalanced_learns_blends_without_wrapping_around():
    rows = IMAGES.reshape(80, -1).astype(np.float32)
    expected = SMOTE(random_state=3).fit_resample(rows, DEFECT)[0]
    blends = Smote(random_state=3).fit_resample(IMAGES, DEFECT)[0]
    assert blends.reshape(120, -1) == pytest.approx(expected, abs=0.51)
