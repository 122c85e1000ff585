"""`meltwatch alarms`."""

from typing import TYPE_CHECKING, Annotated

import typer

from meltwatch.folder_flags import with_folder
from meltwatch.options import JobFlag, LimitFlag
from meltwatch.tables import local_time, print_outcome, print_structs, print_table
from meltwatch.terminal import JsonFlag

if TYPE_CHECKING:
    from meltwatch_stream.control import Control
    from meltwatch_stream.store.folder import DataFolder

app = typer.Typer(help="List and acknowledge alarms.", no_args_is_help=True)


@app.command("list")
@with_folder
def list_alarms(
    folder: "DataFolder",
    unacknowledged: Annotated[
        bool, typer.Option("--unacknowledged", help="Only those that nobody has acknowledged.")
    ] = False,
    job: JobFlag = None,
    limit: LimitFlag = 20,
    as_json: JsonFlag = False,
) -> None:
    """List the newest alarms."""
    from meltwatch_stream.store import job_totals

    with folder.reading() as db:
        found = job_totals.list_alarms(db, limit, job, unacknowledged)
    if as_json:
        print_structs(found)
        return
    rows = (
        (
            each.id,
            local_time(each.raised_us),
            each.kind,
            each.defect_class,
            "cleared" if each.cleared_us else "active",
            each.acknowledged_by,
            *((each.context.job, each.context.layer) if each.context else (None, None)),
            f"{each.first_seq}-{each.last_seq}",
        )
        for each in found
    )
    header = "id", "raised", "kind", "class", "state", "acknowledged by", "job", "layer", "frames"
    print_table(header, rows, "No alarms.")


@app.command()
@with_folder
def acknowledge(
    control: "Control",
    alarm: Annotated[str, typer.Argument(metavar="ID|all")],
    as_json: JsonFlag = False,
) -> None:
    """Acknowledge one alarm, or all."""
    print_outcome(control.acknowledge(alarm), as_json)
