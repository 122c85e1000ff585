"""`meltwatch init`."""

from pathlib import Path
from typing import Annotated

import typer

from meltwatch.options import USUAL_CONFIG
from meltwatch.terminal import out


def init(path: Annotated[Path, typer.Argument(metavar="[CELL.toml]")] = USUAL_CONFIG) -> None:
    """Write a commented settings file."""
    from meltwatch_models.errors import InputError
    from meltwatch_models.output import whole_file
    from meltwatch_stream.settings.template import settings_template

    if path.exists():
        raise InputError(f"{path} exists already; name another file, or remove it first")
    with whole_file(path) as draft:
        draft.write_text(settings_template(), "utf-8")
    out.print(f"Wrote {path}. Edit it, then check the cell: meltwatch doctor --config {path}")
