import numpy as np
import pytest

from meltwatch_training.retraining import paired
from meltwatch_training.retraining.decision import PairedFlags, decide
from meltwatch_training.retraining.settings import Margins


def trials(label, active, challenger, groups=8, size=50, sampled=True):
    """In each group, the models flag these shares of the frames."""
    return [
        PairedFlags(label, f"{label} {group}", sampled, n < active * size, n < challenger * size)
        for group in range(groups)
        for n in range(size)
    ]


CALM, GAIN = trials("ok", 0, 0), trials("pore", 0.1, 0.9)


@pytest.mark.parametrize(
    ("given", "verdict", "reason"),
    [
        (CALM + GAIN, "pass", "better in recall on pore"),
        (trials("ok", 0.2, 0) + trials("pore", 1, 1, groups=60), "pass", "better in false alarms"),
        (trials("ok", 0, 0.2) + GAIN, "fail", "worse beyond doubt in false alarms"),
        (CALM + GAIN * 3 + trials("crack", 1, 0), "fail", "worse beyond doubt in recall on crack"),
        (CALM + trials("pore", 1, 1, groups=60), "fail", "better in nothing"),
        (CALM + GAIN * 9 + trials("crack", 1, 0.5, groups=2), "too little evidence", "on crack"),
        (CALM + trials("pore", 0, 1, groups=4, size=999), "too little evidence", "there are 4"),
        (trials("ok", 0, 0, size=3) + GAIN, "too little evidence", "2 points in false alarms"),
        (trials("ok", 1, 0, sampled=False) + GAIN, "too little evidence", "of the random sample"),
        (
            trials("ok", 0, 0) + trials("ok", 0.1, 0, groups=3) + trials("pore", 1, 1, groups=60),
            "too little evidence",
            "No gain is beyond doubt",
        ),
        (trials("ok", 0, 0.01, size=60) + GAIN, "too little evidence", "2 points in false alarms"),
        (CALM, "too little evidence", "holds a labelled defect"),
        ([], "too little evidence", "holds a labelled defect"),
    ],
)
def test_the_verdict_and_its_reason(given, verdict, reason):
    found, reasons, _ = decide(given, Margins())
    assert found == verdict
    assert reason in " ".join(reasons)


def test_a_pass_names_the_kinds_that_it_could_not_compare():
    assert "No reserved group holds crack" in decide(CALM + GAIN, Margins(), ["crack"])[1][-1]


@pytest.mark.parametrize(("groups", "disagreement"), [(5, 1), (6, 0.6), (12, 0.3), (30, 0.5)])
def test_equal_models_are_rarely_told_apart_when_whole_episodes_go_one_way(groups, disagreement):
    random, wins = np.random.default_rng(0), 0
    for _ in range(200):
        shares = [disagreement / 2, 1 - disagreement, disagreement / 2]
        given = [
            PairedFlags("pore", str(group), False, change <= 0, change >= 0)
            for group, change in enumerate(random.choice([-1, 0, 1], groups, p=shares))
            for _ in range(random.integers(2, 10))
        ]
        wins += decide(given, Margins())[2][0].finding == "better"
    assert wins <= 10


def test_a_rise_in_false_alarms_is_rarely_understated():
    random, understated = np.random.default_rng(0), 0
    for _ in range(200):
        change = random.choice([-1.0, 0, 1], 300, p=[0.005, 0.97, 0.025])
        understated += paired.by_frames(change, np.arange(300) // 40)[1] < 0.02
    assert understated <= 12


def test_false_alarms_that_bunch_in_few_groups_are_rarely_understated():
    random, groups, understated = np.random.default_rng(0), np.arange(320) // 40, 0
    for _ in range(200):
        score = 0.3**0.5 * random.normal(size=8)[groups] + 0.7**0.5 * random.normal(size=320)
        # The two thresholds flag 9.7% and 1.1% of such scores.
        understated += paired.by_frames(1.0 * (score > 1.3) - (score > 2.3), groups)[1] < 0.086
    assert understated <= 12
