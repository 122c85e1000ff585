import numpy as np
import pytest

from meltwatch_models.errors import InputError
from meltwatch_training import Dataset
from meltwatch_training.settings_file import load_train_settings
from meltwatch_training.studies import ClassifierSettings, Machines, study_classifiers
from meltwatch_training.studies.common_classifiers import COMMON, answer_on_pixels
from tests.training.pools import mixed_labels, pool_dataset, pools

HERE = Machines(jobs=1)


@pytest.mark.parametrize("name", COMMON)
def test_each_common_classifier_scores_defects_higher(name):
    labels = mixed_labels(ok=30, wide=30)
    images, defect = pools(labels), labels != "ok"
    score, flagged = answer_on_pixels(name, images[:40], defect[:40].astype(int), images[40:], 0)
    np.testing.assert_array_equal(flagged, defect[40:])
    assert score[flagged].min() > score[~flagged].max()


def test_all_are_ranked_as_the_imbalance_grows(tmp_path):
    pytest.importorskip("torch")
    dataset = pool_dataset(size=(16, 16), ok=120, wide=30)
    study = study_classifiers(dataset, tmp_path, ClassifierSettings(folds=2, steps=2), HERE)
    assert {fit["train_good"] / fit["train_defects"] for fit in study.fits} == {1, 2, 5, 10, 20}
    ranking = {row["Classifier"]: float(row["Duels won"]) for row in study.sections[0].rows}
    assert set(ranking) == {*COMMON, "svm", "mnd", "polar-forest", "cnn", "flaw-cnn"}
    assert list(ranking.values()) == sorted(ranking.values(), reverse=True)
    assert ranking["logistic"] > ranking["cnn"], "two steps teach a network nothing"
    recommended = load_train_settings(tmp_path / "train.toml")
    assert recommended.model == next(name for name in ranking if name not in COMMON)


def test_frames_that_say_nothing_give_chance_figures(tmp_path):
    labels = mixed_labels(ok=90, wide=20)
    frames = np.full((110, 64, 64), 7, np.uint8)
    frames[:, 0, 0] += np.arange(110, dtype=np.uint8) % 2
    frames[:, 0, 1] += np.arange(110, dtype=np.uint8) // 2
    settings = ClassifierSettings(folds=2, model=("bayes", "svm", "mnd"))
    study = study_classifiers(
        Dataset.from_frames(frames, labels, range(110)), tmp_path, settings, HERE
    )
    assert [row["AUC"] for row in study.sections[0].rows] == pytest.approx([0.5] * 3, abs=0.15)


def test_too_few_frames_or_nothing_to_recommend(tmp_path):
    with pytest.raises(InputError, match="at least 60 good frames and 8 with a defect"):
        study_classifiers(pool_dataset(ok=59, wide=9), tmp_path)
    with pytest.raises(InputError, match="train has none"):
        study_classifiers(
            pool_dataset(ok=9), tmp_path, ClassifierSettings(model=("plain-svm", "bayes"))
        )
