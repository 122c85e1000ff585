"""What every balancer has to do."""

from typing import get_args

import numpy as np
import pytest

from meltwatch_training import TrainSettings
from meltwatch_training.fitting.candidates import make_balancer
from tests.training.pools import mixed_labels, pools

NAMES = mixed_labels(ok=40, wide=6, tall=3)
IMAGES, LABELS = pools(NAMES), np.array([["ok", "wide", "tall"].index(name) for name in NAMES])


@pytest.fixture(params=get_args(TrainSettings.model_fields["balance"].annotation))
def make(request):
    return lambda: make_balancer(request.param, TrainSettings(), seed=1)


def test_the_originals_come_first_and_untouched(make):
    images, labels = IMAGES.copy(), LABELS.copy()
    more_images, more_labels = make().fit_resample(images, labels)
    for given, returned, original in ((images, more_images, IMAGES), (labels, more_labels, LABELS)):
        np.testing.assert_array_equal(given, original, strict=True)
        np.testing.assert_array_equal(returned[: len(original)], original, strict=True)
    assert len(more_images) == len(more_labels)
    assert np.sum(more_labels == 0) == 40


def test_a_seed_repeats_the_result(make):
    first, second = (make().fit_resample(IMAGES, LABELS)[0] for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_one_fit_serves_another_size(make):
    balancer = make().fit(IMAGES, LABELS, groups=np.arange(49) // 7, mistakes=LABELS == 2)
    small, labels = balancer.resample(IMAGES[:, ::2, ::2], LABELS)
    assert small.shape == (len(labels), 16, 16)
