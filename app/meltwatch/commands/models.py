"""`meltwatch models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meltwatch.commands.model_import import import_model
from meltwatch.commands.retrain import FalseAlarmMargin, NowFlag, OriginalFlag, RecallMargin
from meltwatch.folder_flags import with_folder
from meltwatch.options import CellFlag, ConfigFlag, DataDirFlag, RecipeFlag, open_folder
from meltwatch.tables import local_time, print_outcome, print_structs, print_table
from meltwatch.terminal import JsonFlag, out, print_warnings, progress
from meltwatch_models.errors import InputError
from meltwatch_training.retraining.settings import Margins

if TYPE_CHECKING:
    from meltwatch_stream.control import Control
    from meltwatch_stream.store.folder import DataFolder
    from meltwatch_stream.store.models import Entry

app = typer.Typer(
    help="List, import, add, compare, promote and roll back models.", no_args_is_help=True
)
app.command("import")(import_model)
ModelId = Annotated[str, typer.Argument(metavar="ID", help="A model's id, from `models list`.")]


@app.command("list")
@with_folder
def list_models(folder: "DataFolder", as_json: JsonFlag = False) -> None:
    """List the data folder's models, the newest first."""
    from meltwatch_stream.store import models

    entries = models.list_models(folder)
    if as_json:
        print_structs(entries)
        return
    rows = ((e.id, local_time(e.added_us), e.origin, _verdict(e), _state(e)) for e in entries)
    print_table(("id", "since", "origin", "gate", "state"), rows, "No models yet.")


@app.command()
@with_folder
def show(folder: "DataFolder", model: ModelId, as_json: JsonFlag = False) -> None:
    """Show a model's state, classes, threshold, card, gate result and shadow counts."""
    from msgspec.structs import asdict

    from meltwatch_stream.store import models

    entry, info = models.entry(folder, model), folder.registry.load(model).info
    if as_json:
        print_structs(
            asdict(entry)
            | {"info": info.model_dump(mode="json", exclude={"drift": True, "view": {"picture"}})}
        )
        return
    parent = f" from {entry.parent}" if entry.parent else ""
    out.print(f"Model {model}, {entry.origin}{parent} on {local_time(entry.added_us)}")
    for name, value in {
        "State": _state(entry) or "not in use",
        "Classes": ", ".join(info.classes),
        "Frames": info.preparation.frame_size or "any size",
        "Threshold": f"{info.threshold:.3g}, for {info.false_alarm_rate:.2%} false alarms",
        "File": folder.registry.path(model),
        "Card": entry.card or "only inside the file; see --json",
    }.items():
        out.print(f"  {name:<10} {value}")
    for each in entry.shadowing:
        out.print(
            f"As shadow of {each.active} on {each.frames:,} frames: only it flagged "
            f"{each.only_shadow:,}, only the active model {each.only_active:,}"
        )
    if entry.gate:
        out.print(str(entry.gate))


@app.command()
def add(
    file: Annotated[Path, typer.Argument(metavar="MODEL.onnx")],
    original: OriginalFlag = None,
    config: ConfigFlag = None,
    cell: CellFlag = None,
    data_dir: DataDirFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Register a model file, with its card and training set. It does not become active."""
    from meltwatch_models.model import Model
    from meltwatch_stream.store import models
    from meltwatch_training import retraining

    model, folder = Model.load(file), open_folder(config, cell, data_dir, create=True)
    if original:
        with progress() as report:
            print_warnings(retraining.supply_original(folder, model, original, report))
    models.add(folder, model, file)
    if as_json:
        print_structs(models.entry(folder, model.id))
    else:
        out.print(f"added model {model.id}; `meltwatch models promote {model.id}` makes it active")


@app.command()
@with_folder
def compare(
    folder: "DataFolder",
    model: ModelId,
    recall_margin: RecallMargin = Margins.recall,
    false_alarm_margin: FalseAlarmMargin = Margins.false_alarms,
    recipe: RecipeFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Put a model through the gate against the active one, on today's labels."""
    from meltwatch_training import retraining

    margins = Margins(recall_margin, false_alarm_margin)
    with progress() as report:
        gate = retraining.compare(folder, model, recipe, margins, report)
    print_outcome(gate, as_json)


@app.command()
@with_folder
def promote(
    folder: "DataFolder",
    control: "Control",
    model: ModelId,
    now: NowFlag = False,
    recipe: RecipeFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Approve a model. It takes over when the open job ends."""
    from meltwatch_stream.store import models

    verdict = _verdict(models.entry(folder, model))
    print_outcome(control.promote(model, now, recipe), as_json)
    if verdict not in (None, "pass"):
        print_warnings([f"its gate said {verdict}; `meltwatch models rollback` undoes this"])


@app.command()
@with_folder
def rollback(control: "Control", recipe: RecipeFlag = None, as_json: JsonFlag = False) -> None:
    """Withdraw a model that waits to take over, or else return at once to the previous one."""
    print_outcome(control.roll_back(recipe), as_json)


@app.command()
@with_folder
def shadow(
    control: "Control",
    model: Annotated[str | None, typer.Argument(metavar="[ID]", help="A model's id.")] = None,
    off: Annotated[bool, typer.Option("--off", help="Stop shadowing.")] = False,
    recipe: RecipeFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a model on live frames without publishing; disagreements enter the review queue."""
    if off == (model is not None):
        raise InputError("give a model's id to start shadowing, or --off to stop")
    print_outcome(control.shadow(model, recipe), as_json)


def _verdict(entry: "Entry") -> str | None:
    """None for the first model, which had nothing to be compared with."""
    return entry.gate.verdict if entry.gate and entry.gate.active else None


def _state(entry: "Entry") -> str:
    roles = [
        role if name == "default" else f"{role} in {name}" for name, role in entry.roles.items()
    ]
    marks = {"awaits approval": entry.awaits_approval, "was rolled back": entry.rolled_back}
    return ", ".join(roles + [text for text, holds in marks.items() if holds])
