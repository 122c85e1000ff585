"""The presets' code, on a small network. It downloads ResNet-18."""

import pytest

from meltwatch_training.studies import (
    AugmentSettings,
    BalanceSettings,
    Machines,
    study_augment,
    study_balance,
)
from tests.training.pools import pool_dataset

pytest.importorskip("timm")

NETWORK, HERE = "timm:resnet18.a1_in1k", Machines(jobs=1)


def test_the_papers_schedule_learns_frozen_and_then_tunes(tmp_path):
    dataset = pool_dataset(layers=45, ok=28, wide=12, tall=5)
    settings = AugmentSettings(
        preset="paper", model=(NETWORK,), side=32, pipelines=2, frozen_epochs=40, tuning_epochs=1
    )
    study = study_augment(dataset, tmp_path, settings, HERE)
    plain = next(fit for fit in study.fits if fit["test_set"] == "original")
    assert plain["mcc"] > 0.5
    assert len({plain[f"shift_{layer}"] for layer in ("last", "second_last", "third_last")}) == 3
    assert study.recommendation.model == NETWORK


def test_deep_embeddings_are_computed_once(tmp_path):
    dataset = pool_dataset(ok=70, wide=12, tall=8)
    settings, steps = BalanceSettings(preset="paper", embedding=NETWORK, repeats=1, folds=2), []
    first = study_balance(dataset, tmp_path, settings, HERE)
    again = study_balance(dataset, tmp_path, settings, HERE, lambda step, *_: steps.append(step))
    assert "Embedding the defects (resumed with 2 of 2 parts done)" in steps
    assert first.fits == again.fits
    assert min(fit["auc"] for fit in first.fits) > 0.8
