"""`meltwatch retrain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meltwatch.folder_flags import with_folder
from meltwatch.options import RecipeFlag
from meltwatch.tables import print_structs
from meltwatch.terminal import JsonFlag, out, print_warnings, progress
from meltwatch_training.retraining.settings import Margins, RetrainSettings

if TYPE_CHECKING:
    from meltwatch_stream.store.folder import DataFolder
    from meltwatch_stream.store.log import Actor

NowFlag = Annotated[bool, typer.Option("--now", help="At once, not when the open job ends.")]
OriginalFlag = Annotated[
    list[Path] | None,
    typer.Option("--original", metavar="DATA", help="What the model was first trained on."),
]
RecallMargin = Annotated[
    float, typer.Option(metavar="SHARE", help="The loss of recall that the gate must rule out.")
]
FalseAlarmMargin = Annotated[
    float, typer.Option(metavar="SHARE", help="The rise in false alarms that it must rule out.")
]


def _as_in_train(metavar: str) -> object:
    help_text = "As in `train`. Default: the active model's."
    return typer.Option(metavar=metavar, help=help_text, rich_help_panel="Training")


@with_folder
def retrain(
    folder: "DataFolder",
    actor: "Actor",
    recipe: RecipeFlag = None,
    promote: Annotated[
        bool, typer.Option("--promote", help="Approve the challenger if it passes.")
    ] = False,
    now: NowFlag = False,
    original: OriginalFlag = None,
    without_original: Annotated[
        bool, typer.Option("--without-original", help="Learn from this folder's labels alone.")
    ] = False,
    recall_margin: RecallMargin = Margins.recall,
    false_alarm_margin: FalseAlarmMargin = Margins.false_alarms,
    model: Annotated[str | None, _as_in_train("NAME")] = None,
    balance: Annotated[str | None, _as_in_train("NAME")] = None,
    seed: Annotated[int | None, _as_in_train("N")] = None,
    false_alarm_rate: Annotated[float | None, _as_in_train("SHARE")] = None,
    min_recall: Annotated[float | None, _as_in_train("SHARE")] = None,
    rotation_deg: Annotated[float | None, _as_in_train("DEGREES")] = None,
    weights: Annotated[Path | None, _as_in_train("DIR")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a challenger on the original set and the logged labels, and compare it."""
    from meltwatch_training import retraining

    training = {
        "model": model,
        "balance": balance,
        "seed": seed,
        "false_alarm_rate": false_alarm_rate,
        "min_recall": min_recall,
        "rotation_deg": rotation_deg,
        "weights": weights,
    }
    margins = Margins(recall_margin, false_alarm_margin)
    settings = RetrainSettings(
        recipe, promote, now, tuple(original or ()), without_original, margins, training
    )
    with progress() as report:
        result = retraining.retrain(folder, settings, report, actor)
    if as_json:
        print_structs(result)
        return
    print_warnings(result.notes)
    if result.gate and result.outcome == "trained":
        out.print(str(result.gate))
    out.print(result.message)
