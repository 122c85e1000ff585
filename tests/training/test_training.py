from dataclasses import replace

import numpy as np
import pytest

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_training import Dataset, TrainSettings, evaluate, load_dataset, train
from meltwatch_training.export.check import check_export
from meltwatch_training.fitting.calibration import Calibration
from tests.training.pools import FOREST, mixed_labels, pool_dataset, pools


def forest(**changes):
    return FOREST.model_copy(update=changes)


def warnings_of(dataset, **changes):
    return " ".join(train(dataset, forest(balance="none", **changes)).card.warnings)


@pytest.fixture(scope="module")
def training():
    return train(pool_dataset(ok=400, wide=20, faint=20), forest(false_alarm_rate=0.05, fps=50))


def test_the_metadata_describes_the_training_frames(training):
    info = training.model.info
    peaks = [example.read().max() for example in training.validation.dataset.examples]
    assert (info.classes, info.pixel_type) == (("ok", "faint", "wide"), "uint16")
    assert min(peaks) < info.peak_range[0] < np.quantile(peaks, 0.02)
    assert np.quantile(peaks, 0.98) < info.peak_range[1] < max(peaks)
    assert info.card["data"]["groups"] == [f"layer {number}" for number in range(8)]
    assert training.false_flags_per_hour == pytest.approx(0.05 * 50 * 3600, rel=0.02)


def test_the_promised_false_alarm_rate_holds_on_new_frames(training):
    info, (low, high) = training.model.info, training.point.rate_interval
    outputs = training.model.predict(pools(["ok"] * 3000, seed=9))
    assert low < np.mean(outputs.score >= info.threshold) < high
    assert np.mean(outputs.novelty >= info.novelty_threshold) < 0.015
    levels, rates = np.transpose(info.false_alarm_curve)
    assert (np.diff(levels) > 0).all()
    assert (np.diff(rates) <= 0).all()


def test_a_kind_that_was_never_labelled_is_novel(training):
    novelty = training.model.predict(pools(["tall"] * 10)).novelty
    assert (novelty >= training.model.info.novelty_threshold).all()


def test_an_export_that_disagrees_is_refused(training):
    validation = training.validation
    scorer, images = validation.fit(training.result.recipe), validation.survey.images[64]
    with pytest.raises(MeltwatchError, match="scores are off by"):
        check_export(training.model, scorer, Calibration(1, 0), images, np.arange(50))


def test_min_recall_sets_the_threshold(training):
    strict = train(training.validation.dataset, forest(min_recall=0.9))
    assert training.card.validation.recall.value < 0.9 <= strict.card.validation.recall.value
    assert strict.model.info.false_alarm_rate > training.model.info.false_alarm_rate


def test_validation_cannot_profit_from_recognising_a_group():
    random = np.random.default_rng(0)
    scenes = random.uniform(0, 3000, (30, 1, 16, 16))
    frames = (scenes + random.uniform(0, 30, (30, 8, 16, 16))).astype(np.uint16).reshape(-1, 16, 16)
    groups = np.repeat(np.arange(30), 8)
    dataset = Dataset.from_frames(frames, np.where(groups % 3, "ok", "pore"), groups)
    assert train(dataset, FOREST).card.validation.auc.value < 0.8


def test_only_representative_frames_set_rates_and_mistakes_reach_cada():
    dataset = pool_dataset(ok=100, wide=10, tall=10)
    examples = [
        replace(each, representative=index % 2 == 0, mistake=each.label == "tall")
        for index, each in enumerate(dataset.examples)
    ]
    training = train(Dataset.of(examples), FOREST)
    figures = training.card.validation
    assert figures.false_alarm_rate.total + figures.recall.total == 60
    assert set(training.validation.balancer("cada").misses_[dataset.labels == 1]) == {10}


def test_a_fit_draws_from_a_large_set_but_every_frame_is_scored(monkeypatch):
    monkeypatch.setattr("meltwatch_training.fitting.validation.MOST_PER_FIT", 100)
    training = train(pool_dataset(ok=300, wide=10), FOREST)
    assert len(training.validation.frames()) == 60
    assert training.card.validation.false_alarm_rate.total == 300


@pytest.mark.parametrize("scale", [1e-4, 1.0])
def test_fractional_pixels(scale):
    labels = mixed_labels(ok=40, wide=8)
    frames = (pools(labels) * scale).astype(np.float32)
    model = train(Dataset.from_frames(frames, labels), FOREST).model
    assert (model.predict(frames).score >= model.info.threshold)[labels == "wide"].all()


@pytest.mark.parametrize(
    ("counts", "changes", "expected"),
    [
        ({"ok": 40}, {}, "novelty-only model"),
        ({"ok": 40, "wide": 8}, {}, "40 good frames are too few to support a false-alarm rate"),
        ({"ok": 40, "wide": 8}, {"min_recall": 0.99}, "too few to support a recall of 99%"),
        ({"ok": 40, "wide": 8}, {}, "Mean brightness alone separates the classes at AUC 1.00"),
        ({"ok": 40, "wide": 1}, {}, "No defect could be held out"),
        ({"ok": 40, "wide": 8, "layers": 1}, {}, "lies in a single group"),
    ],
)
def test_warnings(counts, changes, expected):
    assert expected in warnings_of(pool_dataset(**counts), **changes)


def test_sound_data_gets_no_warning():
    assert warnings_of(pool_dataset(ok=320, faint=24)) == ""


@pytest.mark.parametrize(("slip", "meant"), [("wied", "wide"), ("goood", "ok")])
def test_a_mistyped_class_is_questioned(slip, meant):
    *examples, last = pool_dataset(ok=40, wide=8).examples
    warnings = warnings_of(Dataset.of([*examples, replace(last, label=slip)]))
    assert f"'{slip}' was learned as a kind of defect of its own" in warnings
    assert warnings.count("If it means") == warnings.count(f"If it means '{meant}'") == 1


def test_duplicates_and_conflicting_labels_are_named():
    examples = pool_dataset(ok=40, wide=8).examples
    good = next(each for each in examples if each.label == "ok")
    warnings = warnings_of(Dataset.of([*examples, replace(good, name="twin", label="wide")]))
    assert f"{good.name} is ok and the identical twin is wide" in warnings
    assert "Exact duplicates: 1" in warnings


@pytest.mark.parametrize(
    ("dataset", "settings", "message"),
    [
        (pool_dataset(wide=9, tall=9), FOREST, "no good frames, only tall, wide"),
        (pool_dataset(ok=3, wide=9), FOREST, "fewer than 6 different good frames"),
        (Dataset.from_frames(np.zeros((30, 8, 8), np.uint8), ["ok"] * 30), FOREST, "different"),
        (pool_dataset(ok=30), forest(min_recall=0.9), "--min-recall needs defect frames"),
        (
            Dataset.from_frames(pools(["ok"] * 30) - np.float32(9e3), ["ok"] * 30),
            FOREST,
            "negative",
        ),
        (Dataset.of([]), FOREST, "no good frames"),
    ],
)
def test_data_that_cannot_give_a_model(dataset, settings, message):
    with pytest.raises(InputError, match=message):
        train(dataset, settings)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"model": "polar_forest"}, "--model is polar_forest: did you mean polar-forest"),
        ({"false_alarm_rate": 5}, "--false-alarm-rate is 5: .* less than 1"),
        ({"false_alarm_rate": 0.1, "min_recall": 0.9}, "give one"),
    ],
)
def test_wrong_settings_name_their_flag(flags, message):
    with pytest.raises(InputError, match=message):
        TrainSettings.from_flags(**flags)


def test_real_melt_pools_on_unseen_layers(real_data):
    dataset = load_dataset(real_data / "ded-porosity")
    held = np.array([int(each.group.split()[1]) % 4 == 3 for each in dataset.examples])
    figures = evaluate(train(dataset.subset(~held), FOREST).model, dataset.subset(held)).figures
    assert figures.auc.value > 0.9
    assert figures.false_alarm_rate.value < 0.04


@pytest.mark.parametrize(("length", "fps", "plain"), [(1, 6, True), (4, 6, False), (1, 200, False)])
def test_only_defects_of_single_frames_may_alarm_past_the_budget(length, fps, plain):
    labels = np.where(np.arange(120) % 20 < length, "wide", "ok")
    dataset = Dataset.from_frames(pools(labels), labels, np.arange(120) // 20)
    assert (train(dataset, TrainSettings(fps=fps)).model.info.plain_score is not None) == plain
