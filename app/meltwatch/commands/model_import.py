"""`meltwatch models import`."""

from pathlib import Path
from typing import Annotated

import typer

from meltwatch.commands.evaluate import GoodFlag
from meltwatch.commands.train import setting_flag, write_trained
from meltwatch.terminal import JsonFlag
from meltwatch_models.errors import InputError
from meltwatch_training.importing.settings import ImportSettings
from meltwatch_training.settings import TrainSettings

_ITS, _AIM = "The classifier", "Threshold"


def _its(name: str, metavar: str) -> object:
    description = ImportSettings.model_fields[name].description
    return typer.Option(help=description, metavar=metavar, rich_help_panel=_ITS)


def import_model(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="MODEL.onnx", help="A classifier of images.")],
    data: Annotated[list[Path], typer.Argument(help="Labelled frames that it has not seen.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.onnx", help="Default: MODEL-meltwatch.onnx.")
    ] = None,
    good: GoodFlag = None,
    classes: Annotated[str | None, _its("classes", "NAME,NAME")] = None,
    divide: Annotated[float | None, _its("divide", "N")] = None,
    mean: Annotated[str | None, _its("mean", "N[,N,N]")] = None,
    std: Annotated[str | None, _its("std", "N[,N,N]")] = None,
    size: Annotated[str | None, _its("size", "WIDTHxHEIGHT")] = None,
    output: Annotated[str | None, _its("output", "auto|logits|probabilities")] = None,
    false_alarm_rate: Annotated[
        float | None, setting_flag("false_alarm_rate", "SHARE", _AIM)
    ] = None,
    min_recall: Annotated[float | None, setting_flag("min_recall", "SHARE", _AIM)] = None,
    fps: Annotated[float | None, setting_flag("fps", "N", _AIM)] = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a model file and its card from an ONNX classifier that was trained elsewhere."""
    settings = ImportSettings.from_flags(
        **{name: context.params[name] for name in ImportSettings.model_fields}
    )
    aim = TrainSettings.from_flags(
        false_alarm_rate=false_alarm_rate, min_recall=min_recall, fps=fps
    )
    out = out or file.with_name(f"{file.stem}-meltwatch.onnx")
    if out.resolve() == file.resolve():
        raise InputError(f"--out would replace {file}; name another file")

    from meltwatch_training.importing import importing

    write_trained(
        lambda dataset, report: importing.import_model(file, dataset, settings, aim, report),
        data, good, out, as_json,
    )  # fmt: skip
