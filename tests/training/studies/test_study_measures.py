"""The studies' statistics, against textbook values and other libraries."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from sklearn import metrics

from meltwatch_training.studies.augment_scores import difference, pearson, six_metrics
from meltwatch_training.studies.criteria import judge
from meltwatch_training.studies.full_polar import full_polar
from meltwatch_training.studies.ranking import Friedman, duels_won, pairwise_wins
from tests.training.pools import pools

TABLES = arrays(float, st.tuples(st.integers(2, 9), st.integers(3, 6)), elements=st.integers(0, 4))


@given(arrays(float, 30, elements=st.integers(0, 6)), st.integers(1, 29))
def test_the_criteria_are_scikit_learns(score, defects):
    truth, flagged = np.arange(30) < defects, score > 3
    false, hits, _ = metrics.roc_curve(truth, score, drop_intermediate=False)
    assert judge(score, flagged, truth) == pytest.approx(
        {
            "sensitivity": metrics.recall_score(truth, flagged),
            "false_alarm_rate": flagged[~truth].mean(),
            "f_score": metrics.f1_score(truth, flagged),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, flagged),
            "mcc": metrics.matthews_corrcoef(truth, flagged),
            "auc": metrics.roc_auc_score(truth, score),
            "average_precision": metrics.average_precision_score(truth, score),
            "sensitivity_at_5": hits[false <= 0.05].max(),
        }
    )


def test_a_fold_of_one_class_gets_no_figure_that_needs_two():
    assert judge(np.arange(2.0), np.array([False, True]), np.zeros(2, bool)) == {
        "false_alarm_rate": 0.5
    }


@pytest.mark.parametrize(("methods", "q"), [(3, 2.343), (4, 2.569), (6, 2.850), (10, 3.164)])
def test_the_critical_difference_has_the_tabulated_values(methods, q):
    test = Friedman.of(np.random.default_rng(0).random((14, methods)))
    expected = q * np.sqrt(methods * (methods + 1) / (6 * 14))
    assert test.critical_difference == pytest.approx(expected, rel=1e-3)
    apart = Friedman(np.r_[1, 1 + expected, np.ones(methods - 2)], 0, 14)
    assert apart.nemenyi_p(0, 1) == pytest.approx(0.05, abs=1e-3)


def test_friedman_on_a_steady_order():
    test = Friedman.of(np.tile([0.2, 0.9, 0.5], (8, 1)))
    assert test.ranks.tolist() == [3, 1, 2]
    assert test.p == pytest.approx(stats.chi2.sf(16, 2))
    assert test.cliques() == [(1, 2), (2, 3)]


def test_equal_methods_are_not_told_apart():
    test = Friedman.of(np.tile([0.3, 0.1 + 0.2, 0.3], (50, 1)))
    assert (test.p, test.cliques()) == (1, [(2, 2)])


@given(TABLES)
def test_every_duel_gives_out_one_point(results):
    wins, count = pairwise_wins(results), results.shape[1]
    np.testing.assert_allclose(wins + wins.T, 1)
    assert duels_won(wins).sum() == count * (count - 1) / 2


def test_duels_go_to_the_more_frequent_winner_not_the_higher_mean():
    results = np.array([[2, 1, 0], [2, 1, 0], [2, 99, 0]], float)
    assert duels_won(pairwise_wins(results)).tolist() == [2, 1, 0]


def test_the_six_metrics_on_a_worked_case():
    truth, flagged = np.array([0] * 6 + [1] * 2), np.array([0] * 5 + [1, 1, 0])
    expected = {"f1": 0.75, "precision": 0.75, "recall": 0.75, "kappa": 1 / 3, "mcc": 1 / 3}
    assert six_metrics(truth, flagged) == pytest.approx(expected | {"jaccard": 15 / 28 + 1 / 12})
    alone = six_metrics(truth[6:], flagged[6:])
    assert (alone["f1"], alone["kappa"], alone["mcc"]) == (pytest.approx(2 / 3), None, None)


def test_an_effect_has_students_interval():
    first, second = [0.7, 0.8, 0.75], [0.6, 0.72, 0.66, 0.7]
    found, expected = difference(first, second), stats.ttest_ind(first, second)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()))
    assert difference(first, []) is difference([0.5], [0.6]) is None


def test_a_correlation_needs_three_varying_points():
    assert pearson([(1, 0.9), (2, 0.8), (3, 0.7)]) == pytest.approx(-1)
    assert pearson([(1, 0.9), (2, 0.8)]) is pearson([(1, 1), (2, 1), (3, 1)]) is None


def test_a_quarter_turn_shifts_the_full_polar_angles_and_keeps_the_radii():
    frame = pools(["wide"], (64, 64))
    upright, turned = full_polar(np.concatenate([frame, np.rot90(frame, -1, (1, 2))]))
    assert upright.shape == (32 + 360,)
    np.testing.assert_allclose(turned[:32], upright[:32], rtol=0.01)
    np.testing.assert_allclose(turned[32:], np.roll(upright[32:], 90), rtol=0.01)
    assert upright[32] > 1.3 * upright[32 + 90]
