"""`meltwatch study`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from meltwatch import terminal
from meltwatch.commands.evaluate import GoodFlag
from meltwatch.tables import print_table
from meltwatch.terminal import JsonFlag, print_json, progress
from meltwatch_training import studies
from meltwatch_training.learners.families import FAMILIES
from meltwatch_training.studies.settings import CLASSIFIERS, StudySettings

if TYPE_CHECKING:
    from meltwatch_training.studies import Study

app = typer.Typer(help="Find out what to use on your data.", no_args_is_help=True)


def _flag(metavar: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


_WHERE = "Where it runs"
Data = Annotated[list[Path], typer.Argument(help="Class folders, or folders with labels.csv.")]
Out = Annotated[Path, _flag("DIR", "For the results. An interrupted study resumes from it.")]
Preset = Annotated[str | None, _flag("default|paper", "paper follows the paper, and is slower.")]
Seed = Annotated[int | None, _flag("N", "The same seed gives the same results. Default: 0.")]
Folds = Annotated[int | None, _flag("N", "The folds of each repeat. Default: 3.")]
Steps = Annotated[int | None, _flag("N", "The training steps of cnn and flaw-cnn.")]
Weights = Annotated[Path | None, _flag("DIR", "Holds NAME/model.safetensors, instead of the hub.")]
Device = Annotated[str | None, _flag("auto|cpu|cuda", "Where networks train.", _WHERE)]
Jobs = Annotated[int | None, _flag("N", "Local processes. Default: one for each core.", _WHERE)]
Cluster = Annotated[str | None, _flag("ADDRESS", "A Dask scheduler: tcp://HOST:8786.", _WHERE)]


@app.command()
def balance(
    context: typer.Context,
    data: Data,
    out: Out,
    good: GoodFlag = None,
    preset: Preset = None,
    model: Annotated[
        str | None, _flag("NAME", f"{', '.join(FAMILIES)}. Default: polar-forest.")
    ] = None,
    rotation_deg: Annotated[
        list[float] | None, _flag("DEGREES", "A range to try; repeat it. Default: 15 and 180.")
    ] = None,
    embedding: Annotated[
        str | None, _flag("NAME", "What COS and CADA cluster: thumbnail, or timm:NAME.")
    ] = None,
    repeats: Annotated[int | None, _flag("N", "How often the folds are dealt. Default: 5.")] = None,
    folds: Folds = None,
    steps: Steps = None,
    seed: Seed = None,
    weights: Weights = None,
    device: Device = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare no balancing, ROS, RDA, SMOTE, COS and CADA."""
    _run(lambda: studies.study_balance, studies.BalanceSettings, context.params)


@app.command()
def classifiers(
    context: typer.Context,
    data: Data,
    out: Out,
    good: GoodFlag = None,
    model: Annotated[
        list[str] | None,
        _flag(
            "NAME",
            f"{', '.join(CLASSIFIERS)}; repeat it. Default: all that are installed.",
        ),
    ] = None,
    repeats: Annotated[int | None, _flag("N", "How often the folds are dealt. Default: 1.")] = None,
    folds: Folds = None,
    steps: Steps = None,
    seed: Seed = None,
    device: Device = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare MND, the common classifiers and our learners as the imbalance grows."""
    _run(lambda: studies.study_classifiers, studies.ClassifierSettings, context.params)


@app.command()
def augment(
    context: typer.Context,
    data: Data,
    out: Out,
    good: GoodFlag = None,
    preset: Preset = None,
    hold_out: Annotated[
        str | None, _flag("KIND", "The defect that is never learned. Default: the rarest.")
    ] = None,
    model: Annotated[
        list[str] | None, _flag("NAME", "cnn (the default), flaw-cnn or timm:NAME; repeat it.")
    ] = None,
    pipelines: Annotated[int | None, _flag("N", "How many to draw. Default: 10.")] = None,
    side: Annotated[
        int | None, _flag("PIXELS", "The input size. Default: 128, or a timm network's own.")
    ] = None,
    steps: Steps = None,
    frozen_epochs: Annotated[
        int | None, _flag("N", "For timm:NAME, with the encoder frozen. Default: 20.")
    ] = None,
    tuning_epochs: Annotated[
        int | None, _flag("N", "For timm:NAME, of the whole network. Default: 0.")
    ] = None,
    seed: Seed = None,
    weights: Weights = None,
    device: Device = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    as_json: JsonFlag = False,
) -> None:
    """Try random augmentation pipelines, and relate domain shift to F1."""
    _run(lambda: studies.study_augment, studies.AugmentSettings, context.params)


def _run(
    load: Callable[[], Callable[..., "Study"]], kind: type[StudySettings], flags: dict[str, Any]
) -> None:
    """Check the flags, and only then `load` the study, which is slow to import."""
    given = {name: flags.get(name) for name in kind.model_fields}
    settings = kind.from_flags(**{name: value for name, value in given.items() if value != ()})
    machines = studies.Machines.from_flags(jobs=flags["jobs"], cluster=flags["cluster"])

    from meltwatch_training import load_dataset
    from meltwatch_training.studies.study import FITS, RECOMMENDATION, REPORT, shown

    dataset, out = load_dataset(*flags["data"], good=flags["good"]), Path(flags["out"])
    with progress() as report:
        study = load()(dataset, out, settings, machines, report)
    files = {"report": out / REPORT, "fits": out / FITS, "settings": out / RECOMMENDATION}
    if flags["as_json"]:
        print_json(study.summary() | {"files": files})
        return
    first, show = study.sections[0], terminal.out.print
    show(f"{study.data}\n{first.title}:")
    print_table(list(first.rows[0]), [list(map(shown, row.values())) for row in first.rows], "")
    show("\n".join(study.advice))
    show(f"Wrote {files['report']} and {files['fits']}. To follow the advice:")
    show(f"  meltwatch train DATA --settings {files['settings']} --out MODEL.onnx")
