import shutil

import pytest
from filelock import FileLock
from msgspec.structs import replace

from meltwatch_models.errors import InputError
from meltwatch_models.model import Model
from meltwatch_stream.camera.settings import Region
from meltwatch_stream.control import Control
from meltwatch_stream.review.reference import label_reference_job
from meltwatch_stream.store import log, models, originals, promotion_checks, recipes
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.models import original_of
from meltwatch_training import TrainSettings, load_dataset, train
from meltwatch_training.arrays import silent
from meltwatch_training.balancers.cada import Cada
from meltwatch_training.data.cell_data import as_examples
from meltwatch_training.data.provenance import on_card
from meltwatch_training.data.survey import frame_digest
from meltwatch_training.data.views import Views
from meltwatch_training.retraining import Margins, RetrainSettings, compare, retrain
from meltwatch_training.retraining.challenge import _train_settings
from meltwatch_training.retraining.promotion_check import check_challenger
from meltwatch_training.retraining.recipe_state import RecipeState
from meltwatch_training.retraining.reserve import reserve_groups
from tests.rig.recorded import ANNA, ZERO_US, record

MARGINS = Margins(false_alarms=0.04)  # the reserved groups hold only 250 sampled good frames
PROMOTE = RetrainSettings(promote=True)


def in_force(folder):
    with folder.reading() as db:
        return recipes.choice(db)[1]


@pytest.fixture(scope="module")
def retrained(tmp_path_factory, weak_model):
    """A folder, moved since it got its model, with a challenger that has passed."""
    home = tmp_path_factory.mktemp("cell")
    record(home / "first", weak_model, seconds=110, episodes_per_minute=20).label_truth()
    folder, told = DataFolder(shutil.move(home / "first", home / "moved")), []
    fit = Cada.fit

    def watched(self, X, y, **given):
        told.append(int((given["mistakes"] & (y > 0)).sum()))
        return fit(self, X, y, **given)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cada, "fit", watched)
        return folder, retrain(folder, RetrainSettings(margins=MARGINS)), told


@pytest.fixture
def passed(retrained, tmp_path):
    """A copy of that folder, and the challenger's id."""
    return DataFolder(shutil.copytree(retrained[0].path, tmp_path / "copy")), retrained[
        1
    ].challenger


def test_a_challenger_learns_from_both_sets_and_the_mistakes_and_waits(retrained, weak_model):
    folder, result, mistakes_told_to_cada = retrained
    weak, challenger = Model.load(weak_model), folder.registry.load(result.challenger)
    assert result.gate.verdict == "pass", str(result.gate)
    stubbing = next(each for each in result.gate.comparisons if "stubbing" in each.name)
    assert stubbing.active < 0.5 < 0.8 < stubbing.challenger
    assert 0 < max(mistakes_told_to_cada) <= result.mistakes
    assert {f"group {name}" for name in on_card(weak, "groups")} < on_card(challenger, "groups")
    assert challenger.info.card["settings"]["false_alarm_rate"] == 0.003
    with folder.reading() as db:
        reserved = {row[0] for row in db.execute("SELECT name FROM groups WHERE reserved")}
    assert len(reserved) >= 5
    assert not reserved & on_card(challenger, "groups")
    entry = models.entry(folder, challenger.id)
    assert (entry.awaits_approval, entry.parent, in_force(folder).model) == (True, weak.id, weak.id)
    assert challenger.id in entry.card.read_text("utf-8")
    assert compare(folder, challenger.id, margins=MARGINS).comparisons == result.gate.comparisons


def test_it_takes_over_between_jobs_and_never_again_by_itself_once_rolled_back(passed):
    folder, challenger = passed
    control, weak = Control(folder, ANNA), in_force(folder).model
    assert (retrain(folder).outcome, in_force(folder).model) == ("nothing new", weak)
    control.start_job("next")
    assert retrain(folder, PROMOTE).promoted
    assert (in_force(folder).model, in_force(folder).upcoming) == (weak, challenger)
    control.end_job()
    assert in_force(folder).model == challenger
    assert retrain(folder, PROMOTE).outcome == "nothing new"
    assert compare(folder, weak).verdict == "fail"
    control.roll_back()
    again = retrain(folder, RetrainSettings(promote=True, now=True))
    assert (again.promoted, in_force(folder).model) == (False, weak)
    assert "rolled back" in again.message


def test_a_pass_against_a_model_that_is_no_longer_active_promotes_nothing(passed, sim_model):
    folder, other = passed[0], Model.load(sim_model)
    models.add(folder, other, sim_model)
    Control(folder, ANNA).promote(other.id)
    assert not models.entry(folder, passed[1]).awaits_approval


@pytest.mark.parametrize("now", [False, True])
def test_a_model_that_a_person_approved_is_not_replaced(passed, sim_model, now):
    folder, other, control = passed[0], Model.load(sim_model), Control(passed[0], ANNA)
    models.add(folder, other, sim_model)
    control.start_job("next")
    control.promote(other.id)
    before, result = in_force(folder), retrain(folder, RetrainSettings(promote=True, now=now))
    assert (result.promoted, in_force(folder), before.upcoming) == (False, before, other.id)
    assert f"in place of model {other.id}" in result.message


def test_a_model_that_a_person_replaced_does_not_come_back_by_itself(passed):
    folder, control, weak = passed[0], Control(passed[0], ANNA), in_force(passed[0]).model
    control.promote(passed[1])
    control.promote(weak)
    assert (retrain(folder, PROMOTE).promoted, in_force(folder).model) == (False, weak)


def test_a_later_fail_withdraws_an_approval_but_not_one_given_in_spite_of_it(passed):
    folder, control, weak = passed[0], Control(passed[0], ANNA), in_force(passed[0]).model
    passing = replace(models.entry(*passed).gate, challenger=weak, active=passed[1])
    control.promote(passed[1])
    with folder.writing() as db:
        promotion_checks.save(db, passing, "default")
    control.start_job("next")
    control.promote(weak)
    assert "approval is withdrawn" in compare(folder, weak).reasons[-1]
    assert in_force(folder).upcoming is None
    control.promote(weak)
    assert (compare(folder, weak).verdict, in_force(folder).upcoming) == ("fail", weak)


def test_after_a_new_region_it_waits_for_new_labels_and_for_a_person(
    tmp_path, weak_model, monkeypatch
):
    cell, weak = record(tmp_path, weak_model, seconds=3), Model.load(weak_model)
    cell.label_truth()
    monkeypatch.setattr(log, "now_us", lambda: ZERO_US + 3 * 10**6)
    cell.control.set_region(Region(x=0, y=0, width=48, height=48), drop_model=True)
    early = retrain(cell.folder, PROMOTE)
    assert (early.outcome, cell.folder.registry.ids()) == ("nothing new", [weak.id])

    record(tmp_path, seconds=14, run="r2", job="small", width=48, height=48).label_truth()
    result = retrain(cell.folder, PROMOTE)
    info = cell.folder.registry.load(result.challenger).info
    assert (result.promoted, in_force(cell.folder).model) == (False, None)
    assert f"{weak.id} was set aside" in result.notes[0]
    assert info.preparation.frame_size == (48, 48)
    assert info.card["settings"]["false_alarm_rate"] == 0.003
    assert models.entry(cell.folder, result.challenger).awaits_approval


@pytest.mark.parametrize(
    ("wishes", "expected"),
    [
        ({}, ("rda", 15, 2)),
        ({"model": "polar-forest"}, ("rda", 15, 2)),
        ({"balance": "cada"}, ("cada", 15, 2)),
        ({"model": "mnd"}, ("rda", None, None)),
    ],
)
def test_the_balancer_is_inherited_and_a_learners_own_settings_stay_with_it(
    weak_model, sim_frames, wishes, expected
):
    parent = Model.load(weak_model)
    parent.info.card["settings"] |= {"balance": "rda", "novelty_weight": 2}
    found = _train_settings(parent, load_dataset(sim_frames), wishes)
    assert (found.balance, found.rotation_deg, found.novelty_weight) == expected


def test_a_second_retraining_stands_back(passed):
    with FileLock(passed[0].path / "retrain.lock"):
        assert retrain(passed[0], PROMOTE).outcome == "busy"
    assert models.entry(*passed).awaits_approval


def test_groups_are_dealt_for_good(tmp_path, weak_model):
    cell, weak = record(tmp_path, weak_model, seconds=60), Model.load(weak_model)
    dealt = []
    for until_s in (30, 60):
        cell.label_truth(until_s)
        labelled = RecipeState.read(cell.folder, None).frames
        dealt.append(
            (
                {each.group for each in labelled},
                reserve_groups(cell.folder, "default", labelled, [weak]),
            )
        )
        cell.control.label("r1", 0, 400, "crack")
    (early, early_reserve), (late, late_reserve) = dealt
    assert set() < early_reserve == late_reserve & early
    assert 0.3 < len(late_reserve) / len(late) <= 0.5


def test_a_missing_original_set_is_asked_for_and_thin_evidence_promotes_nothing(
    tmp_path, weak_model, sim_frames, caplog
):
    cell = record(tmp_path / "data", shutil.copy(weak_model, tmp_path / "bare.onnx"), seconds=8)
    assert "--original DATA" in caplog.text
    assert retrain(cell.folder).outcome == "nothing new"
    cell.label_truth()
    with pytest.raises(InputError, match="--original DATA"):
        retrain(cell.folder)
    result = retrain(cell.folder, RetrainSettings(promote=True, original=(sim_frames,)))
    assert (result.gate.verdict, result.promoted) == ("too little evidence", False)
    assert result.frames["ok"] > 600
    assert retrain(cell.folder).outcome == "nothing new"


def test_day_one_trains_from_a_reference_job_and_goes_on_without_an_original_set(tmp_path):
    cell = record(tmp_path, seconds=14, episodes_per_minute=0)
    label_reference_job(cell.folder, "wall")
    quick = {"model": "polar-forest", "rotation_deg": 15, "folds": 2}
    first = retrain(cell.folder, RetrainSettings(training=quick))
    assert (list(first.frames), first.gate.active, in_force(cell.folder).model) == (
        ["ok"],
        None,
        None,
    )
    assert retrain(cell.folder, PROMOTE).promoted
    assert cell.folder.registry.load(in_force(cell.folder).model).info.score_kind == "novelty"

    record(tmp_path, seconds=15, run="r2", job="second", seed=6).label_truth()
    second = retrain(cell.folder, RetrainSettings(training=quick))
    assert len(second.frames) > 1
    assert second.gate.active == first.challenger


def test_new_labels_in_the_reserve_alone_make_no_new_model(passed):
    folder, challenger = passed
    control = Control(folder, ANNA)
    control.promote(challenger)
    with folder.reading() as db:
        reserved = {row[0] for row in db.execute("SELECT name FROM groups WHERE reserved")}
    frame = next(f for f in RecipeState.read(folder, None).frames if f.group in reserved)
    control.label(frame.run, frame.seq, frame.seq, "crack")
    assert retrain(folder).outcome == "nothing new"
    assert (len(folder.registry.ids()), models.entry(*passed).gate.verdict) == (2, "pass")


def test_a_model_trained_on_the_folder_itself_needs_no_original_and_is_never_tested_on_it(tmp_path):
    cell = record(tmp_path / "data", seconds=14)
    cell.label_truth()
    settings = TrainSettings(model="polar-forest", rotation_deg=15, folds=2)
    (trained := train(load_dataset(cell.folder.path), settings)).save(tmp_path / "own.onnx")
    models.add(cell.folder, trained.model, tmp_path / "own.onnx")
    cell.control.promote(trained.model.id)
    result = retrain(cell.folder, RetrainSettings(training={"seed": 1}))
    assert (result.outcome, result.gate.comparisons) == ("trained", [])


def test_defects_alone_are_refused_with_a_remedy_that_retrain_has(tmp_path):
    cell = record(tmp_path, seconds=2)
    cell.control.label("r1", 0, 20, "dripping")
    with pytest.raises(InputError, match="label reference JOB"):
        retrain(cell.folder)


def test_a_set_supplied_for_a_day_one_model_is_found_again(tmp_path):
    folder = DataFolder(tmp_path, create=True)
    with folder.writing() as db:
        models.note_retraining(db, models.Retraining("default", "first", None, None, ""))
    assert original_of(folder, "first") is None
    originals.place(folder, "first").mkdir(parents=True)
    assert original_of(folder, "first") == "first"


def test_a_finding_is_caught_by_any_of_its_frames_however_many_they_are(passed):
    folder, challenger = passed[0], passed[0].registry.load(passed[1])
    state = RecipeState.read(folder, None)
    good, bad = ([f for f in state.frames if f.label == name] for name in ("ok", "stubbing"))
    members = [f._replace(label="pore", finding=(1, 1), group="g") for f in good[:70] + bad[:40]]
    state = state._replace(frames=members, threshold=2)
    (recall,) = check_challenger(folder, state, challenger, {"g"}, (), MARGINS, silent).comparisons[
        :1
    ]
    assert (recall.frames, recall.active, recall.challenger) == (1, 0, 1)


def test_replayed_training_frames_prove_nothing_and_the_gate_says_so(passed):
    folder, challenger = passed[0], passed[0].registry.load(passed[1])
    state = RecipeState.read(folder, None)
    reserved = reserve_groups(folder, "default", state.frames, [state.active])
    learned = {
        frame_digest(each.read()) for each in as_examples(folder, state.frames, Views(folder, None))
    }
    gate = check_challenger(folder, state, challenger, reserved, learned, MARGINS, silent)
    assert (gate.verdict, gate.comparisons) == ("too little evidence", [])
    assert "repeat training frames" in gate.reasons[-1]
