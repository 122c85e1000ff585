import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import wasserstein_distance

from meltwatch_models.drift import wasserstein_shift
from meltwatch_models.errors import InputError
from meltwatch_training import TrainSettings
from meltwatch_training.arrays import silent
from meltwatch_training.settings import AUGMENTATIONS
from meltwatch_training.settings_file import load_train_settings
from meltwatch_training.studies import AugmentSettings, Machines, study_augment
from meltwatch_training.studies.augment_plan import Parts, choose_held_out, draw_pipelines
from meltwatch_training.studies.augment_report import report_augment
from meltwatch_training.studies.augment_scores import PipelineScores
from meltwatch_training.studies.frames import StudyFrames
from tests.training.pools import pool_dataset

HERE = Machines(jobs=1)
DATASET = pool_dataset(layers=15, ok=90, wide=30, tall=12)
FRAMES = StudyFrames.read(DATASET, [], silent)


def test_pipelines_reserve_two_and_use_half_of_the_rest():
    baseline, *pipelines = draw_pipelines(300, seed=1)
    assert baseline.training == baseline.reserved == ""
    for each in pipelines:
        assert len(reserved := each.reserved.split(",")) == 2
        assert not any(map(each.uses, reserved))
    used = np.mean([sum(map(each.uses, AUGMENTATIONS)) for each in pipelines])
    assert used == pytest.approx((len(AUGMENTATIONS) - 2) / 2, abs=0.3)


@given(st.integers(0, 2**31 - 1))
def test_the_parts_share_no_group_and_the_held_out_kind_is_in_none(seed):
    *parts, held_out = vars(Parts.of(FRAMES, "tall", seed)).values()
    groups = [name for part in parts for name in set(FRAMES.groups[part])]
    assert len(groups) == len(set(groups))
    assert [len(part) / 120 for part in parts] == pytest.approx([0.6, 0.2, 0.2], abs=0.1)
    assert {DATASET.examples[index].label for index in held_out} == {"tall"}
    assert sorted(np.concatenate([*parts, held_out])) == list(range(132))


def test_the_held_out_kind():
    assert choose_held_out(DATASET, None) == "tall"
    assert choose_held_out(DATASET, "Wide") == "wide"
    assert choose_held_out(pool_dataset(ok=30, wide=12, tall=2), None) is None


@pytest.mark.parametrize(
    ("counts", "kind", "message"),
    [
        ({"ok": 30, "wide": 12}, "crack", "the kinds of defect are wide"),
        ({"ok": 30, "wide": 12}, "wide", "10 with a defect other than wide.*add 10 defect"),
        ({"ok": 30, "wide": 12, "tall": 2}, "tall", "at least 5 frames.*add 3"),
        ({"ok": 9}, None, "add 16 good and 10 defect frames"),
        ({}, None, "add 25 good and 10 defect frames"),
    ],
)
def test_too_few_frames(counts, kind, message, tmp_path):
    dataset = pool_dataset(**counts) if counts else DATASET.subset(np.zeros(132, bool))
    with pytest.raises(InputError, match=message):
        study_augment(dataset, tmp_path, AugmentSettings(hold_out=kind))


def test_a_planted_effect_is_found_and_validation_alone_chooses():
    def trial(pipeline):
        result, truth = {}, np.arange(100) % 2
        wrong = {"validation": 5 if pipeline.number == 7 else 9, "original": 10, "augmented": 20}
        wrong["held-out"] = (25 if pipeline.uses("mls") else 40) + pipeline.number % 3
        wrong["held-out alone"] = 50
        for name, count in wrong.items():
            result[f"{name} truth"] = truth
            result[f"{name} flagged"] = truth ^ (np.arange(100) < count)
            result[f"{name} shift"] = np.array([1, -count, count], float)
        return PipelineScores.of(TrainSettings(model="cnn"), pipeline, result)

    pipelines = draw_pipelines(20, seed=0)
    study = report_augment(list(map(trial, pipelines)), AugmentSettings(hold_out="tall"), "")
    tables = study.summary()["tables"]
    assert tables["effects"][0]["Augmentation"] == "mls"
    assert float(tables["effects"][0]["Effect on F1 held-out"][:5]) == pytest.approx(0.15, abs=0.01)
    assert list(tables["shift"][0].values())[2:] == pytest.approx([None, 1, -1], abs=1e-3)
    assert study.recommendation.augment == pipelines[7].training


def test_the_shift_is_the_mean_wasserstein_distance_of_pooled_channels():
    torch = pytest.importorskip("torch")
    from meltwatch_training.studies.augment_fits import Network

    layers = torch.nn.Sequential(*(torch.nn.Conv2d(min(n + 1, 2), 2, 3) for n in range(4)))
    samples = np.random.default_rng(0).normal([0, 1], size=(64, 12, 12, 2)).T.swapaxes(1, 3)

    def pooled(images, depth=4):
        return layers[:depth](torch.tensor(images[:, None]).float()).mean((2, 3)).numpy(force=True)

    first, second = (Network(pooled, list(layers)).read(each)[1] for each in samples)
    for depth, tables in zip((2, 3, 4), zip(first, second, strict=True), strict=True):
        channels = zip(*(pooled(each, depth).T for each in samples), strict=True)
        expected = np.mean([wasserstein_distance(*pair) for pair in channels])
        assert wasserstein_shift(*tables) == pytest.approx(expected, rel=1e-4)


def test_the_whole_protocol(tmp_path):
    pytest.importorskip("torch")
    study = study_augment(DATASET, tmp_path, AugmentSettings(pipelines=3, steps=25), HERE)
    fits = {(fit["pipeline"], fit["test_set"]): fit for fit in study.fits}
    assert len(fits) == 4 * 5 - 1
    assert fits[0, "original"]["f1"] > 0.9
    assert fits[0, "held-out alone"]["shift_last"] > 2 * fits[0, "original"]["shift_last"]
    assert len({fits[number, "original"]["shift_last"] for number in range(4)}) == 4
    assert load_train_settings(tmp_path / "train.toml") == study.recommendation
    json.dumps(study.summary(), allow_nan=False)


def test_one_kind_of_defect_needs_no_held_out_set(tmp_path):
    pytest.importorskip("torch")
    settings = AugmentSettings(pipelines=2, steps=2, model=("cnn", "flaw-cnn"))
    study = study_augment(pool_dataset(ok=40, wide=15), tmp_path, settings, HERE)
    assert {fit["test_set"] for fit in study.fits} == {"validation", "original", "augmented"}
    assert {fit["model"] for fit in study.fits} == {"cnn", "flaw-cnn"}
    assert any("it has learned little" in each for each in study.advice)
    assert any("No kind of defect was held out" in each for each in study.advice)


def test_the_paper_preset_has_the_papers_networks_and_schedule():
    paper = AugmentSettings(preset="paper")
    assert paper.model == ("timm:resnet50", "timm:inception_v3")
    assert (paper.pipelines, paper.frozen_epochs, paper.tuning_epochs) == (10, 50, 30)
