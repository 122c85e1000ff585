"""Is a challenger better than the active model, on groups that neither learned from?"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Frame
from meltwatch_models.model import Model
from meltwatch_models.threaded import map_ahead
from meltwatch_stream.clock import now_us
from meltwatch_stream.store import frames as kept
from meltwatch_stream.store import originals, promotion_checks
from meltwatch_stream.store.folder import DataFolder, Db
from meltwatch_stream.store.labelling.labelled import LabelledFrame, by_finding, one_per_finding
from meltwatch_stream.store.labelling.labels import GOOD
from meltwatch_stream.store.models import original_of
from meltwatch_stream.store.promotion_checks import PromotionCheck
from meltwatch_training.arrays import Progress, silent
from meltwatch_training.data.cell_data import as_examples, thin
from meltwatch_training.data.example import Example
from meltwatch_training.data.survey import frame_digest
from meltwatch_training.data.views import Views, in_present_view
from meltwatch_training.retraining.decision import PairedFlags, decide
from meltwatch_training.retraining.original import load_original
from meltwatch_training.retraining.recipe_state import RecipeState
from meltwatch_training.retraining.reserve import reserve_groups, trained_on
from meltwatch_training.retraining.settings import Margins

_BATCH = 64


def compare(
    folder: DataFolder,
    challenger: str,
    recipe: str | None = None,
    margins: Margins | None = None,
    progress: Progress = silent,
) -> PromotionCheck:
    """Check a registered model against the active one, on today's labels, and record the result."""
    model, state = folder.registry.load(challenger), RecipeState.read(folder, recipe)
    if state.active is None or state.active.id == model.id:
        raise InputError(f"recipe {state.recipe} has no other active model to compare it with")
    reserved = reserve_groups(folder, state.recipe, state.frames, [state.active, model])
    learned = _learned(folder, state, [state.active, model], reserved)
    check = check_challenger(
        folder, state, model, reserved, learned, margins or Margins(), progress
    )
    with folder.writing() as db:
        return promotion_checks.save(db, check, state.recipe)


def check_challenger(
    folder: DataFolder,
    state: RecipeState,
    challenger: Model,
    reserved: set[str],
    learned: Collection[str],
    margins: Margins,
    progress: Progress,
) -> PromotionCheck:
    """`learned` holds the digests of training frames, which a replay may have brought back."""
    active = state.active
    if active is None:
        reason = "There is no active model to compare with; the card has the validation figures."
        return PromotionCheck("too little evidence", challenger.id, None, [reason], [], now_us())
    unseen = reserved - trained_on(active, reserved) - trained_on(challenger, reserved)
    cases = thin([each for each in one_per_finding(state.frames) if each.group in unseen])
    cases = [each for each in cases if each.label != GOOD or each.representative]
    findings = by_finding(state.frames)
    rivals = (
        (active, active.info.threshold if state.threshold is None else state.threshold),
        (challenger, challenger.info.threshold),
    )
    trials, views = [], Views(folder, active.id)
    with closing(folder.reader()) as db:
        for done, case in enumerate(cases):
            progress("Comparing on the reserved groups", done, len(cases))
            frame = _read(db, views, case)
            if frame_digest(frame) in learned:
                continue
            batches = _batches(db, views, findings[case.finding]) if case.finding else [[frame]]
            by_active, by_challenger = np.any(
                [[_flags(*rival, pixels, case.label) for rival in rivals] for pixels in batches], 0
            ).tolist()
            trials.append(
                PairedFlags(case.label, case.group, case.representative, by_active, by_challenger)
            )
    verdict, reasons, comparisons = decide(trials, margins, active.info.classes[1:])
    if seen := len(reserved - unseen):
        reasons.append(f"Reserved groups left out, since one model learned from them: {seen}.")
    if repeats := len(cases) - len(trials):
        reasons.append(f"Reserved frames left out, since they repeat training frames: {repeats}.")
    return PromotionCheck(verdict, challenger.id, active.id, reasons, comparisons, now_us())


def _learned(
    folder: DataFolder, state: RecipeState, rivals: list[Model], reserved: set[str]
) -> set[str]:
    """The digests of the frames here that either model may have learned from."""
    trainable = thin([each for each in state.frames if each.group not in reserved])
    views = Views(folder, rivals[0].id)
    learned = _digests(as_examples(folder, trainable, views))
    for root in {original_of(folder, model.id) for model in rivals}:
        if (
            root
            and originals.place(folder, root).exists()
            and (data := load_original(folder, root))
        ):
            change = views.change(root, as_trained=True)
            learned |= _digests([in_present_view(each, change) for each in data.examples])
    return learned


def _digests(examples: Sequence[Example]) -> set[str]:
    with map_ahead(lambda example: frame_digest(example.read()), examples) as digests:
        return set(digests)


def _read(db: Db, views: Views, labelled: LabelledFrame) -> Frame:
    frame, change = kept.read(db, labelled.run, labelled.seq), views.change(labelled.model)
    return change.undo(frame) if change else frame


def _batches(db: Db, views: Views, frames: list[LabelledFrame]) -> Iterator[list[Frame]]:
    """A finding may span a whole job, whose pixels would not fit in memory."""
    for start in range(0, len(frames), _BATCH):
        yield [_read(db, views, each) for each in frames[start : start + _BATCH]]


def _flags(model: Model, threshold: float, frames: list[Frame], label: str) -> bool:
    """Whether it flags any of the frames. One that it cannot judge counts against it."""
    verdicts = model.judge(model.prepare(frames), threshold).verdicts
    return any(label == GOOD if flagged is None else flagged for flagged in verdicts)
