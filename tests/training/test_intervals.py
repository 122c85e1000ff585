import numpy as np
import pytest
from scipy.stats import binomtest

from benchmarks.interval_coverage import Population
from meltwatch_training.card.charts import precision_recall
from meltwatch_training.figures import Estimate, Rate


@pytest.mark.parametrize(
    "population",
    [
        Population(3, 3, 300, likeness=0, lead=3.5),
        Population(8, 8, 300, likeness=0, lead=6, hidden=0.15),
        Population(100, 10, 20, likeness=0.3, lead=6, hidden=0.15),
        Population(100, 3, 5, likeness=0.95, lead=3.5),
    ],
    ids=["three defects", "some invisible", "episodes missed whole", "near-copies"],
)
def test_intervals_hold_the_truth(population):
    assert min(population.coverage(trials=30).values()) >= 0.9


def test_eight_plain_defects_do_not_prove_a_perfect_model():
    scored = Population(8, 8, 300, likeness=0, lead=20).draw(np.random.default_rng(0))
    figures = scored.figures(10, ["ok", "pore"])
    assert str(figures.average_precision) == str(figures.auc) == "1.000 (0.631 to 1.000)"
    assert min(precision for _, precision in precision_recall(scored).band) < 0.7


def test_many_independent_defects_give_a_narrow_interval():
    scored = Population(300, 300, 300, likeness=0, lead=2.5).draw(np.random.default_rng(0))
    figures = scored.figures(2, ["ok", "pore"])
    for found in figures.average_precision, figures.auc:
        assert found.high - found.low < 0.06


def test_near_copies_without_a_hit_count_as_their_groups_and_varied_frames_as_many():
    groups, none = np.arange(1000) // 100, np.zeros(1000, bool)
    noise = np.random.default_rng(0).normal(size=1000)
    of_ten = binomtest(0, 10).proportion_ci().high
    assert Rate.of(none, groups).high == pytest.approx(of_ten)
    assert Rate.of(~none, groups).low == pytest.approx(1 - of_ten)
    assert Rate.of(none, groups, np.zeros(1000)).high == pytest.approx(of_ten)
    assert 0.8 * of_ten < Rate.of(none, groups, groups + 0.01 * noise).high <= of_ten
    assert Rate.of(none, groups, noise).high < 0.01


def test_one_group_says_little_about_the_next():
    rate = Rate.of(np.arange(500) < 250, np.zeros(500, int))
    assert rate.low < 0.01
    assert rate.high > 0.99


def test_a_lead_on_two_cases_is_not_certain_but_on_a_hundred_it_is():
    few, many = (Estimate.of_lead(0.2, np.full(300, 0.2), cases) for cases in (2, 100))
    assert few.low < 0 < 0.15 < many.low < 0.2 < many.high < few.high
