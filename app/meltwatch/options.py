"""The flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from meltwatch.terminal import err

if TYPE_CHECKING:
    from meltwatch_stream.settings import Settings
    from meltwatch_stream.store.folder import DataFolder

USUAL_CONFIG = Path("cell.toml")

ConfigFlag = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="CELL.toml", envvar="MELTWATCH_CONFIG", help="The settings file."
    ),
]
CellFlag = Annotated[str | None, typer.Option("--cell", metavar="NAME", help="The cell's name.")]
BrokerFlag = Annotated[
    str | None, typer.Option("--broker", metavar="mqtt://HOST:PORT", help="The broker.")
]
DataDirFlag = Annotated[
    Path | None, typer.Option("--data-dir", metavar="DIR", help="The data folder.")
]
SourceFlag = Annotated[
    str | None,
    typer.Option(
        "--source",
        metavar="SOURCE",
        help="genicam[:SERIAL], sim, a folder of frames, a video or a recording.",
    ),
]
ModelFlag = Annotated[
    Path | None, typer.Option("--model", metavar="MODEL.onnx", help="The model file.")
]
DeviceFlag = Annotated[
    str | None,
    typer.Option("--device", metavar="auto|cpu|cuda|tensorrt", help="Where the model runs."),
]
DurationFlag = Annotated[
    float | None,
    typer.Option("--duration", metavar="SECONDS", min=0.1, help="Stop after this long."),
]
RecipeFlag = Annotated[
    str | None, typer.Option("--recipe", metavar="NAME", help="Default: the selected recipe.")
]
JobFlag = Annotated[str | None, typer.Option("--job", metavar="JOB", help="Only this job's.")]
LimitFlag = Annotated[
    int, typer.Option("--limit", metavar="N", min=1, max=10**6, help="At most this many.")
]
ByFlag = Annotated[
    str | None,
    typer.Option("--by", metavar="NAME", help="Who, for the log. Default: the logged-in user."),
]


def settings_from(config: Path | None, **flags: Any) -> "Settings":
    from meltwatch_stream.settings import load_settings

    # Whoever has just edited the file from `init` would take the defaults for their settings.
    if config is None and flags.get("data_dir") is None and USUAL_CONFIG.is_file():
        err.print(f"Note: {USUAL_CONFIG} is not read without --config", style="yellow")
    return load_settings(config, **flags)


def open_folder(
    config: Path | None, cell: str | None, data_dir: Path | None, create: bool = False
) -> "DataFolder":
    """The data folder that `run` would use with these flags."""
    from meltwatch_stream.store.folder import DataFolder

    return DataFolder(settings_from(config, cell=cell, data_dir=data_dir).folder, create)
