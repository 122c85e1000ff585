"""`meltwatch console`."""

from pathlib import Path
from typing import Annotated

import typer

from meltwatch.children import until_interrupted
from meltwatch.options import BrokerFlag, CellFlag, ConfigFlag, DataDirFlag, settings_from
from meltwatch.terminal import out


def console(
    config: ConfigFlag = None,
    cell: CellFlag = None,
    data_dir: DataDirFlag = None,
    broker: BrokerFlag = None,
    host: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Default: 127.0.0.1. Any other needs a password."),
    ] = None,
    port: Annotated[int | None, typer.Option(metavar="N", help="Default: 8750.")] = None,
    notice: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A text file whose words are shown on every page."),
    ] = None,
) -> None:
    """Serve the operator console: live view, set-up, review, models and jobs."""
    with until_interrupted():
        from meltwatch.console.serving import serve_console

        given = {name: v for name, v in {"host": host, "port": port}.items() if v is not None}
        settings = settings_from(config, cell=cell, data_dir=data_dir, broker=broker, console=given)
        serve_console(settings, lambda url: out.print(f"Console: {url}"), notice)
