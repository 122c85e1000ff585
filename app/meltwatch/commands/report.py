"""`meltwatch report`."""

from pathlib import Path
from typing import Annotated

import typer

from meltwatch import terminal
from meltwatch.options import CellFlag, ConfigFlag, DataDirFlag, open_folder
from meltwatch.terminal import JsonFlag


def report(
    job: Annotated[str, typer.Argument(metavar="JOB", help="The job's name.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="REPORT.html", help="A file or folder. Default: JOB-report.html."),
    ] = None,
    config: ConfigFlag = None,
    cell: CellFlag = None,
    data_dir: DataDirFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a job's build report: one printable HTML file, and its tables as CSV."""
    from meltwatch.report.document import write_report

    paths = write_report(open_folder(config, cell, data_dir), job, out)
    if as_json:
        terminal.print_json({"report": paths[0], "tables": paths[1:]})
    else:
        terminal.out.print("\n".join(f"Wrote {path}" for path in paths))
