import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.metrics import average_precision_score, roc_auc_score

from meltwatch_training.figures import Ranking, Rate
from meltwatch_training.fitting import thresholds
from meltwatch_training.fitting.calibration import Calibration
from meltwatch_training.fitting.selection import evidence

scores = st.lists(st.integers(1, 99).map(lambda n: n / 100), min_size=1, max_size=200).map(np.array)


@given(scores, scores)
def test_ranking_agrees_with_scikit_learn(good, defects):
    score, defect = np.r_[good, defects], np.arange(len(good) + len(defects)) >= len(good)
    weights = 1.0 + np.arange(len(score)) % 3
    assert Ranking(score, defect).summary(weights) == pytest.approx(
        [f(defect, score, sample_weight=weights) for f in (average_precision_score, roc_auc_score)]
    )


@given(st.integers(0, 30), st.integers(1, 30))
def test_independent_frames_get_about_the_exact_binomial_interval(hits, others):
    rate = Rate.of(np.arange(hits + others) < hits, np.arange(hits + others))
    exact = binomtest(hits, hits + others).proportion_ci()
    assert rate.low <= exact.low + 1e-9
    assert rate.high >= exact.high - 1e-9
    assert rate.high - rate.low <= 1.1 * (exact.high - exact.low)


def test_hits_that_bunch_in_one_group_widen_the_interval():
    groups = np.arange(1000) // 100
    bunched, even = (
        Rate.of(hits, groups, 1.0 * hits) for hits in (groups == 0, np.arange(1000) % 10 == 0)
    )
    assert bunched.value == even.value
    assert bunched.high > 0.4 > 0.13 > even.high


def test_a_long_episode_counts_for_less_than_two_single_defects_but_the_mix_is_kept():
    groups = np.array(["a"] * 20 + ["b", "c"] + ["a"] * 8)
    weights = evidence(groups, np.arange(30) < 22)
    assert weights[20] < weights[:20].sum() < weights[20:22].sum()
    assert weights[:22].sum() == pytest.approx(22)
    assert set(weights[22:]) == {1}


@given(scores, st.floats(0.001, 0.9))
def test_a_threshold_keeps_its_aim_on_the_frames_that_set_it(values, share):
    assert np.mean(values >= thresholds.for_false_alarms(values, share)) <= share
    assert np.mean(values >= thresholds.for_recall(values, share)) >= share


@pytest.mark.parametrize(("count", "promised"), [(299, 0.01), (39, 0.025)])
def test_the_promised_rate_holds_on_new_frames_even_when_data_is_thin(count, promised):
    samples = np.random.default_rng(0).random((2000, count))
    levels = [thresholds.for_false_alarms(sample, 0.01) for sample in samples]
    assert 1 - np.mean(levels) == pytest.approx(promised, rel=0.06)
    assert thresholds.expected_rate(samples[0], levels[0]) == pytest.approx(promised)


def test_calibration_recovers_the_true_probabilities():
    random = np.random.default_rng(0)
    margins = random.normal(0, 10, 20_000)
    truth = expit(0.2 * margins - 3)
    defect, layers = random.random(len(truth)) < truth, np.arange(len(truth)) // 500
    calibration = Calibration.to_probability(margins, defect, layers)
    np.testing.assert_allclose(calibration(margins), truth, atol=0.03)


@given(scores, scores)
def test_calibration_never_reverses_the_order(good, defects):
    defect = np.arange(len(good) + len(defects)) >= len(good)
    assert Calibration.to_probability(np.r_[good, defects], defect, defect).slope > 0


@pytest.mark.parametrize("episode_margin", [0, 12], ids=["missed", "plain"])
def test_one_bad_layer_hardly_changes_what_the_other_frames_score(episode_margin):
    random = np.random.default_rng(0)
    margins = np.r_[random.normal(0, 1, 2000), random.normal(4, 1, 40), [episode_margin] * 80]
    defect, layers = np.arange(2120) >= 2000, np.r_[np.arange(2040) % 40, [40] * 80]
    without = Calibration.to_probability(margins[:2040], defect[:2040], layers[:2040])
    probes = np.array([2.0, 3, 4])
    found = Calibration.to_probability(margins, defect, layers)(probes)
    np.testing.assert_allclose(found, without(probes), atol=0.1)
