"""`meltwatch report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meltwatch import terminal
from meltwatch.folder_flags import with_folder
from meltwatch.terminal import JsonFlag

if TYPE_CHECKING:
    from meltwatch_stream.store.folder import DataFolder


@with_folder
def report(
    folder: "DataFolder",
    job: Annotated[str, typer.Argument(metavar="JOB", help="The job's name.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="REPORT.html", help="A file or folder. Default: JOB-report.html."),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(metavar="JOB", help="To compare with. Default: the last one labelled good."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a job's build report: one printable HTML file, and its tables as CSV."""
    from meltwatch.report.document import write_report

    paths = write_report(folder, job, out, reference)
    if as_json:
        terminal.print_json({"report": paths[0], "tables": paths[1:]})
    else:
        terminal.out.print("\n".join(f"Wrote {path}" for path in paths))
