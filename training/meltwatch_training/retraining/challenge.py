"""Retraining: join the original set with the logged labels, train a challenger, and check it."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal

from filelock import FileLock, Timeout
from msgspec import Struct
from msgspec.structs import replace

from meltwatch_models.errors import InputError
from meltwatch_models.model import Model
from meltwatch_stream.control import Control
from meltwatch_stream.store import log, models, originals, promotion_checks, recipes
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.labelling.labelled import capture_of, one_per_finding
from meltwatch_stream.store.labelling.labels import GOOD
from meltwatch_stream.store.models import Retraining, original_of
from meltwatch_stream.store.promotion_checks import PromotionCheck
from meltwatch_training.arrays import Progress, silent
from meltwatch_training.data.cell_data import as_examples, thin, widen_sample
from meltwatch_training.data.dataset import Dataset
from meltwatch_training.data.provenance import on_card
from meltwatch_training.data.views import Views, in_present_view
from meltwatch_training.retraining.original import (
    forgo_original,
    load_original,
    supply_original,
)
from meltwatch_training.retraining.recipe_state import RecipeState
from meltwatch_training.retraining.reserve import reserve_groups, trained_on
from meltwatch_training.retraining.settings import Margins, RetrainSettings
from meltwatch_training.settings import TrainSettings

_CHOSEN_FOR_THE_LEARNER = ("model", "side", "rotation_deg", "steps", "novelty_weight")


class Retrained(Struct, frozen=True):
    outcome: Literal["trained", "nothing new", "busy"]
    message: str
    challenger: str | None = None
    gate: PromotionCheck | None = None
    promoted: bool = False
    """It is active, or takes over when the open job ends."""
    frames: dict[str, int] = {}
    """What it learned from, by class."""
    mistakes: int = 0
    """How many of those the monitor had misjudged."""
    notes: list[str] = []


def retrain(
    folder: DataFolder,
    settings: RetrainSettings | None = None,
    progress: Progress = silent,
    actor: log.Actor | None = None,
) -> Retrained:
    """Train, register and check a challenger, unless nothing is new or another retraining runs."""
    settings, actor = settings or RetrainSettings(), actor or log.Actor.local()
    try:
        held = FileLock(folder.path / "retrain.lock").acquire(timeout=0)
    except Timeout:
        return Retrained("busy", "Another retraining is running on this data folder.")
    with held:
        progress("Reading the labels", 0, 0)
        state = RecipeState.read(folder, settings.recipe)
        result = _challenge(folder, state, settings, progress, actor)
        return _follow_up(folder, state, result, settings, actor)


def _challenge(
    folder: DataFolder,
    state: RecipeState,
    settings: RetrainSettings,
    progress: Progress,
    actor: log.Actor,
) -> Retrained:
    active, recipe = state.active, state.recipe
    root, notes = _settle_original(folder, state, settings, progress)
    if state.misfits:
        notes.append(
            f"{state.misfits} labelled frames are left out, for their size or camera settings."
        )
    if not state.frames:
        message = (
            f"Nothing new: recipe {recipe} has no labelled frames to learn from. Label some in "
            "the console's Review page, or with `meltwatch label`."
        )
        return Retrained("nothing new", message, notes=notes)
    original = load_original(folder, root) if root else None
    wishes = {name: value for name, value in settings.training.items() if value is not None}
    basis = _basis(state, root, original, wishes)
    with folder.reading() as db:
        last = models.last_retraining(db, "recipe", recipe)
        if last and last.basis.startswith(basis):
            message = f"Nothing new since model {last.model} was trained."
            check = promotion_checks.latest(db, last.model)
            if settings.margins != Margins() and check and check.verdict != "pass":
                notes.append(f"`meltwatch models compare {last.model}` applies other margins.")
            return Retrained("nothing new", message, last.model, check, notes=notes)

    # Only now, since a timer with nothing to do should not load the learning libraries.
    from meltwatch_training.retraining.promotion_check import check_challenger
    from meltwatch_training.training import train

    reserved = reserve_groups(folder, recipe, state.frames, [active] if active else [])
    dataset = _join(folder, state, reserved, root, original, notes)
    inherited = _train_settings(active or state.set_aside, dataset, wishes)
    training = train(dataset, inherited, progress)
    model, learned = training.model, set(training.validation.survey.digests.tolist())
    made = Retraining(recipe, model.id, active.id if active else None, root, basis)
    if made.model == made.parent:
        with folder.writing() as db:
            models.note_retraining(db, made)
        return Retrained("nothing new", "Nothing new to learn: the new labels are all reserved.")
    check = check_challenger(folder, state, model, reserved, learned, settings.margins, progress)
    folder.registry.add(model)
    training.save_card(models.card_path(folder, model.id))
    with folder.writing() as db:
        models.note_retraining(db, made)
        check = promotion_checks.save(db, check, recipe)
        done = f"trained model {model.id}: {check.verdict}"
        log.append(db, actor, log.Event.RETRAIN, model.id, done)
    mistakes = sum(example.mistake for example in dataset.examples)
    return Retrained(
        "trained",
        f"Trained model {model.id} on {len(dataset):,} frames; logged mistakes: {mistakes:,}.",
        model.id,
        check,
        frames=dict(Counter(example.label for example in dataset.examples)),
        mistakes=mistakes,
        notes=notes + training.card.warnings,
    )


def _settle_original(
    folder: DataFolder, state: RecipeState, settings: RetrainSettings, progress: Progress
) -> tuple[str | None, list[str]]:
    """The model whose original set is to be joined, if any, and warnings about that set."""
    active = state.active
    if active is None:
        if settings.original:
            raise InputError(
                f"recipe {state.recipe} has no model, so it has no original set; train on "
                f"both with `meltwatch train DATA {folder.path}`"
            )
        if state.set_aside is None:
            return None, []
        return None, [
            f"Model {state.set_aside.id} was set aside for a new region, so its successor "
            "learns only from that region's labels, and no gate compares the two."
        ]
    root = original_of(folder, active.id)
    if settings.original:
        model = folder.registry.load(root or active.id)
        return model.id, supply_original(folder, model, settings.original, progress)
    if root and settings.without_original:
        forgo_original(folder, root)
    own = trained_on(active, {frame.group for frame in state.frames})
    homemade = own and len(own) == len(on_card(active, "groups"))
    if root and homemade and not originals.place(folder, root).exists():
        return None, [
            f"Model {active.id} was trained on this folder's labels, so no more is joined."
        ]
    return root, []


def _basis(
    state: RecipeState, root: str | None, original: Dataset | None, wishes: Mapping[str, Any]
) -> str:
    """Without wishes it is a prefix of any basis on the same labels, so those are not redone."""
    digest = hashlib.sha256(f"{root}".encode())
    for example in original.examples if original else ():
        digest.update(f"{example.name} {example.label}\n".encode())
    for frame in state.frames:
        digest.update(f"{frame.run} {frame.seq} {frame.label} {frame.finding}\n".encode())
    return f"{digest.hexdigest()[:16]} {sorted(wishes.items()) or ''}"


def _join(
    folder: DataFolder,
    state: RecipeState,
    reserved: set[str],
    root: str | None,
    original: Dataset | None,
    notes: list[str],
) -> Dataset:
    views = Views(folder, state.active.id if state.active else None)
    change = views.change(root, as_trained=True)
    earlier = [in_present_view(each, change) for each in (original.examples if original else ())]
    frames, remarks = widen_sample(
        thin([each for each in one_per_finding(state.frames) if each.group not in reserved]),
        has_good=original is not None,
        has_defects=original is not None and len(original.classes) > 1,
    )
    notes += remarks
    if original is None and all(each.label != GOOD for each in frames):
        raise InputError(
            "no good frames are labelled outside the reserved groups; label the review queue, "
            "or take a good job with `meltwatch label reference JOB`"
        )
    examples = [*earlier, *as_examples(folder, frames, views)]
    capture = capture_of(state.frames)
    if original is not None:  # its camera settings were checked, through the active model
        camera = original.capture.camera | capture.camera
        simulated = original.capture.simulated or capture.simulated
        capture = capture.model_copy(update={"camera": camera, "simulated": simulated})
    dataset = Dataset.of(examples, capture=capture)
    return dataset.with_good(state.active.info.classes[0]) if state.active else dataset


def _train_settings(
    parent: Model | None, dataset: Dataset, wishes: Mapping[str, Any]
) -> TrainSettings:
    """The parent's own, as far as they still apply, with the user's wishes on top."""
    card = parent.info.card.get("settings") if parent else None
    inherited = dict(card) if isinstance(card, dict) else {}
    stale = ["device", "weights", "fps"]
    other_task = parent and (len(parent.info.classes) > 1) != (len(dataset.classes) > 1)
    if other_task or wishes.get("model") not in (None, inherited.get("model")):
        stale += _CHOSEN_FOR_THE_LEARNER
    if "false_alarm_rate" in wishes or "min_recall" in wishes:
        stale += ["false_alarm_rate", "min_recall"]
    kept = {name: value for name, value in inherited.items() if name not in stale}
    return TrainSettings.from_flags(**kept | dict(wishes))


def _follow_up(
    folder: DataFolder,
    state: RecipeState,
    result: Retrained,
    settings: RetrainSettings,
    actor: log.Actor,
) -> Retrained:
    """Promote the challenger if that was asked for and it may be; else say what happens next."""
    if result.challenger is None:
        return result
    entry, recipe = models.entry(folder, result.challenger), state.recipe
    with folder.reading() as db:  # anew, since somebody may have approved a model meanwhile
        waiting = recipes.choice(db, recipe)[1].upcoming
    unopposed = entry.awaits_approval and not (waiting or state.set_aside)
    if settings.promote and (unopposed or (settings.now and waiting == entry.id)):
        done = Control(folder, actor).promote(entry.id, settings.now, recipe)
        return replace(
            result, promoted=True, message=f"{result.message} {done[0].upper()}{done[1:]}."
        )
    if entry.awaits_approval:
        instead = f", in place of model {waiting}, which is approved already" if waiting else ""
        step = f" It waits for approval{instead}: meltwatch models promote {entry.id}"
    elif entry.rolled_back:
        step = " It was rolled back once, so only `meltwatch models promote` can bring it back."
    else:
        step = "" if entry.roles.get(recipe) in ("active", "upcoming") else " It is not promoted."
    return replace(result, message=result.message + step)
