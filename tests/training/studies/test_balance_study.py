import csv
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meltwatch_models.errors import InputError
from meltwatch_training import Dataset
from meltwatch_training.arrays import silent
from meltwatch_training.fitting.candidates import make_balancer
from meltwatch_training.learners.polar_forest import PolarForest
from meltwatch_training.settings_file import load_train_settings
from meltwatch_training.studies import BalanceSettings, Machines, study_balance
from meltwatch_training.studies.balance import SHARES, design_for
from meltwatch_training.studies.cases import Case
from meltwatch_training.studies.comparison import Answers, MethodComparison
from meltwatch_training.studies.criteria import judge
from meltwatch_training.studies.frames import StudyFrames
from meltwatch_training.studies.learning import fit_balancer
from tests.training.pools import mixed_labels, pool_dataset, pools

QUICK = BalanceSettings(repeats=1, folds=2, rotation_deg=(30,))
HERE = Machines(jobs=1)
DATASET = pool_dataset(ok=150, faint=40, wide=40)
FRAMES = StudyFrames.read(DATASET, [], silent)
FILES = ("report.html", "fits.csv", "train.toml")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    return study_balance(DATASET, out, QUICK, HERE), out


def test_the_shares_are_the_papers(finished):
    sizes = {(f["level"], f["train_good"], f["train_defects"]) for f in finished[0].fits}
    assert sizes >= {("50%", 70, 35), ("60%", 70, 28), ("70%", 70, 21), ("80%", 70, 14)}


@given(st.integers(0, 2**31 - 1), st.integers(2, 5))
def test_no_group_is_on_both_sides_and_each_frame_is_tested_once(seed, folds):
    cases = SHARES.cases(FRAMES, BalanceSettings(repeats=1, folds=folds, seed=seed))
    for case in cases:
        assert not set(FRAMES.groups[case.train]) & set(FRAMES.groups[case.test])
        good, defects = np.bincount(FRAMES.labels[case.train])
        assert 100 * (1 - defects / good) == pytest.approx(int(case.level[:2]), abs=0.5)
    tested = np.concatenate([case.test for case in cases if case.level == "50%"])
    assert sorted(tested) == list(range(len(DATASET)))


def test_frames_picked_by_their_score_are_learned_from_but_never_tested():
    picked = np.arange(len(DATASET)) % 3 == 0
    cases = SHARES.cases(replace(FRAMES, representative=~picked), QUICK)
    assert all(picked[case.train].any() and not picked[case.test].any() for case in cases)


def test_each_fit_is_the_products_balancer_and_learner(finished):
    case, images = design_for(FRAMES, QUICK).cases(FRAMES, QUICK)[2], FRAMES.images[64]
    fits = [f for f in finished[0].fits if (f["level"], f["fold"]) == (case.level, case.fold)]
    assert [f["method"] for f in fits] == ["none", "ros", "rda", "smote", "cos", "cada"]
    assert [f["rotation_deg"] for f in fits] == [None, None, 30, None, 30, 30]
    for fit in fits:
        name = fit["method"]
        balancer = fit_balancer(make_balancer(name, QUICK.for_train(), case.seed), FRAMES, case)
        balancer.max_angle_deg = 30
        balanced = balancer.resample(images[case.train], FRAMES.labels[case.train])
        logits = PolarForest().fit(*balanced, 2, case.seed).predict(images[case.test]).logits
        expected = judge(logits[:, 1], logits[:, 1] > logits[:, 0], FRAMES.labels[case.test] > 0)
        assert {name: fit[name] for name in expected} == pytest.approx(expected)


def test_the_files_hold_every_fit_the_diagrams_and_the_winner(finished):
    study, out = finished
    with (out / "fits.csv").open(encoding="utf-8") as file:
        assert len(list(csv.DictReader(file))) == 2 * 5 * 6
    page = (out / "report.html").read_text("utf-8")
    assert page.count(">CD ") == 4
    assert not re.search(r"\b(src|href)=|url\(|nan", page)
    best = max(study.sections[0].rows, key=lambda row: row["Average precision"])
    recommended = load_train_settings(out / "train.toml")
    assert recommended == study.recommendation
    assert recommended.balance == best["Method"].split()[0].lower()
    json.dumps(study.summary(), allow_nan=False)


def test_an_interrupted_study_resumes_to_the_same_files(finished, tmp_path):
    def interrupt(step, done, total):
        if step.startswith("Running") and done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        study_balance(DATASET, tmp_path, QUICK, HERE, interrupt)
    assert [each.name for each in tmp_path.iterdir()] == ["fits"]
    damaged, *kept = sorted(tmp_path.glob("fits/*/*.npz"))
    damaged.write_bytes(damaged.read_bytes()[:100])
    written, steps = [each.stat().st_ino for each in kept], []
    study_balance(DATASET, tmp_path, QUICK, HERE, lambda step, *_: steps.append(step))
    assert "Running 60 fits (resumed with 3 of 10 parts done)" in steps
    assert [each.stat().st_ino for each in kept] == written
    for name in FILES:
        assert (tmp_path / name).read_bytes() == (finished[1] / name).read_bytes()


@pytest.mark.parametrize("change", ["seed", "pixels", "label"])
def test_fits_of_other_settings_or_frames_are_not_reused(finished, change):
    first, *rest = DATASET.examples
    changed = {
        "seed": first,
        "pixels": replace(first, read=lambda: first.read() + 1),
        "label": replace(first, label="wide" if first.label == "ok" else "ok"),
    }[change]

    def stop(step, done, total):
        if step.startswith("Running"):
            raise KeyboardInterrupt(done)

    settings = QUICK.model_copy(update={"seed": int(change == "seed")})
    with pytest.raises(KeyboardInterrupt, match=r"^0$"):
        study_balance(Dataset.of([changed, *rest]), finished[1], settings, HERE, stop)


def test_the_frames_that_the_message_asks_for_are_enough(tmp_path):
    def dataset(**counts):
        labels = mixed_labels(**counts)
        return Dataset.from_frames(pools(labels), labels, range(len(labels)))

    settings = BalanceSettings(repeats=1, model="mnd", rotation_deg=(15,))
    wanted = (
        "at least 38 good frames and 8 with a defect, but the data has 30 and 3; add 8 good and 5"
    )
    with pytest.raises(InputError, match=wanted):
        study_balance(dataset(ok=30, wide=3), tmp_path / "out", settings, HERE)
    assert not (tmp_path / "out").exists()
    study = study_balance(dataset(ok=38, wide=8), tmp_path, settings, HERE)
    assert study.recommendation.model == "mnd"
    assert min(row["AUC"] for row in study.sections[0].rows) > 0.9


def test_defects_bunched_in_one_layer_are_explained(tmp_path):
    labels = ["wide"] * 20 + ["ok"] * 80 + ["wide"] * 2
    dataset = Dataset.from_frames(pools(labels), labels, np.arange(102) // 20)
    with pytest.raises(InputError, match=r"leaves 2 defect frames to learn from.*needs 5; add 3"):
        study_balance(dataset, tmp_path, QUICK, HERE)


def test_a_group_with_most_defects_is_also_left_out_and_names_stay_text(tmp_path):
    labels = ["<b>wide"] * 20 + ["ok", "ok", "ok", "ok", "ok", "<b>wide"] * 18
    groups = ["<i>first"] * 20 + [str(n // 18) for n in range(108)]
    settings = QUICK.model_copy(update={"preset": "paper"})
    study = study_balance(
        Dataset.from_frames(pools([each.removeprefix("<b>") for each in labels]), labels, groups),
        tmp_path,
        settings,
        HERE,
    )
    assert study.sections[0].rows[0]["Average precision without <i>first"] > 0.9
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;i&gt;first" in page
    assert "<i>" not in page
    assert "<b>wide" not in page


def test_the_paper_preset_has_the_papers_values_unless_told_otherwise():
    paper = BalanceSettings(preset="paper")
    assert (paper.embedding, paper.rotation_deg) == ("timm:vgg16.tv_in1k", (180,))
    assert BalanceSettings(preset="paper", rotation_deg=(9, 9)).rotation_deg == (9,)


def test_a_lead_that_rests_on_one_group_is_pointed_out():
    kinds, groups = np.array([1] * 4 + [1, 0, 0, 0]), np.array(["first"] * 4 + list("abcd"))
    case = Case(0, 1, "all", np.arange(8), np.arange(8), 0)
    scores = {"spotter": np.array([9, 9, 9, 9, 0, 1, 1, 1.0]), "finder": np.arange(8.0) == 4}
    fits = [Answers(case, name, score * 1.0, score > 0) for name, score in scores.items()]
    comparison = MethodComparison(replace(FRAMES, kinds=kinds, groups=groups), fits)
    assert comparison.main_group_caution("all", "finder") == []
    (caution,) = comparison.main_group_caution("all", "spotter")
    assert "finder leads in average precision with 1.000, and spotter has 0.250" in caution
