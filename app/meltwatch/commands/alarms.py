"""`meltwatch alarms`."""

from typing import Annotated

import typer

from meltwatch.options import (
    ByFlag,
    CellFlag,
    ConfigFlag,
    DataDirFlag,
    JobFlag,
    LimitFlag,
    control,
    open_folder,
)
from meltwatch.tables import local_time, print_outcome, print_structs, print_table
from meltwatch.terminal import JsonFlag

app = typer.Typer(help="List and acknowledge alarms.", no_args_is_help=True)


@app.command("list")
def list_alarms(
    unacknowledged: Annotated[
        bool, typer.Option("--unacknowledged", help="Only those that nobody has acknowledged.")
    ] = False,
    job: JobFlag = None,
    limit: LimitFlag = 20,
    config: ConfigFlag = None,
    cell: CellFlag = None,
    data_dir: DataDirFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """List the newest alarms."""
    from meltwatch_stream.store import job_totals

    with open_folder(config, cell, data_dir).reading() as db:
        found = job_totals.list_alarms(db, limit, job, unacknowledged)
    if as_json:
        print_structs(found)
        return
    rows = (
        (
            each.id,
            local_time(each.raised_us),
            each.defect_class or each.kind,
            "cleared" if each.cleared_us else "active",
            each.acknowledged_by,
            *((each.context.job, each.context.layer) if each.context else (None, None)),
            f"{each.first_seq}-{each.last_seq}",
        )
        for each in found
    )
    header = "id", "raised", "kind", "state", "acknowledged by", "job", "layer", "frames"
    print_table(header, rows, "No alarms.")


@app.command()
def acknowledge(
    alarm: Annotated[str, typer.Argument(metavar="ID|all")],
    config: ConfigFlag = None,
    cell: CellFlag = None,
    data_dir: DataDirFlag = None,
    by: ByFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Acknowledge one alarm, or all."""
    print_outcome(control(open_folder(config, cell, data_dir), by).acknowledge(alarm), as_json)
