import numpy as np
import pytest

from meltwatch_models.errors import InputError
from meltwatch_training import Dataset, TrainSettings, train
from meltwatch_training.fitting.costs import Cost
from tests.training.pools import mixed_labels, pool_dataset, pools

DATASET = pool_dataset(size=(64, 64), ok=60, wide=6, faint=6)
"""No learner tells `faint` from `ok`, so each has something to gain."""


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.setattr("meltwatch_training.learners.families.find_spec", lambda module: None)


@pytest.fixture
def slowness():
    return 1


@pytest.fixture
def known_costs(monkeypatch, slowness):
    """Costs that do not depend on this machine or its load."""

    def probe(validation, recipe):
        latency_us = slowness * {"svm": 5, "polar-forest": 3, "mnd": 10}.get(
            recipe.model, recipe.side
        )
        return Cost(latency_us, fit_s=latency_us / 1000)

    monkeypatch.setattr("meltwatch_training.fitting.costs.latency_us", lambda *_: 12 * slowness)
    monkeypatch.setattr("meltwatch_training.fitting.selection.probe", probe)


def tried(training):
    return [(each.recipe.model, each.recipe.side, each.skipped) for each in training.trials]


def test_without_torch_auto_says_what_it_left_out_and_how_to_add_it(without_torch):
    training = train(DATASET, TrainSettings(folds=2, budget_us=10_000))
    assert {model for model, _, _ in tried(training)} == {"svm", "polar-forest", "mnd"}
    assert "flaw-cnn and cnn" in training.card.warnings[0]
    assert 'pip install ".[deep]"' in training.card.warnings[0]
    assert "--balance none" in training.balance_verdict


@pytest.mark.parametrize(("model", "extra"), [("cnn", "deep"), ("timm:resnet50", "pretrained")])
def test_a_named_learner_asks_for_its_extra(without_torch, model, extra):
    with pytest.raises(InputError, match=rf"pip install ..\[{extra}\]"):
        train(DATASET, TrainSettings(model=model))


def test_the_latency_budget_bounds_the_size_and_the_resolved_settings_reproduce(known_costs):
    pytest.importorskip("torch")
    training = train(DATASET, TrainSettings(folds=2, steps=20, budget_us=40))
    assert tried(training)[1:3] == [("cnn", 64, "over the latency budget"), ("cnn", 32, "")]
    assert training.card.settings.model != "auto"
    assert train(DATASET, training.card.settings).model.id == training.model.id


@pytest.mark.parametrize("slowness", [0.5, 1, 4])
def test_the_default_budget_admits_the_same_learners_on_any_machine(known_costs):
    pytest.importorskip("torch")
    training = train(DATASET, TrainSettings(folds=2, steps=2, rotation_deg=0))
    assert tried(training)[1:3] == [("cnn", 64, "over the latency budget"), ("cnn", 32, "")]


def test_an_impossible_latency_budget_names_the_fastest_learner(known_costs):
    with pytest.raises(InputError, match=r"polar-forest at 3\.0 µs"):
        train(DATASET, TrainSettings(budget_us=1))


def test_the_default_budget_never_refuses_to_train(known_costs, monkeypatch):
    monkeypatch.setattr("meltwatch_training.fitting.selection.default_budget_us", lambda _: 1)
    assert train(DATASET, TrainSettings(folds=2)).result.recipe.model == "polar-forest"


def test_a_named_learner_runs_over_the_latency_budget_with_a_warning():
    settings = TrainSettings(model="polar-forest", rotation_deg=0, budget_us=0.001)
    assert "over the budget of 0.001" in train(DATASET, settings).warnings[0]


def test_without_time_only_the_quickest_learner_is_trained(known_costs):
    training = train(DATASET, TrainSettings(time_budget_s=1e-6, folds=2))
    assert [model for model, _, skipped in tried(training) if not skipped] == ["polar-forest"]


def test_a_clearly_better_learner_displaces_the_preferred_one(without_torch, known_costs):
    # Small pictures and polar projections average away a fine pattern, which raw pixels keep.
    labels = mixed_labels(ok=90, striped=30)
    frames = pools(["ok"] * len(labels))
    frames[labels == "striped"] = frames[labels == "striped"] + 15 * (-1) ** np.arange(32)
    training = train(Dataset.from_frames(frames, labels), TrainSettings(novelty_weight=0))
    assert training.trials[0].recipe.model == "svm"
    assert training.card.settings.model == "mnd"


def test_no_other_learner_is_trained_when_the_first_cannot_be_beaten(known_costs):
    training = train(pool_dataset(ok=60, wide=12))
    assert {(model, why) for model, _, why in tried(training) if not why} == {("svm", "")}
    assert ("mnd", 64, "nothing left to gain") in tried(training)
