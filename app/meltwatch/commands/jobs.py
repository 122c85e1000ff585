"""`meltwatch jobs`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meltwatch.folder_flags import with_folder
from meltwatch.options import ByFlag, CellFlag, ConfigFlag, DataDirFlag, LimitFlag, settings_from
from meltwatch.tables import local_time, print_outcome, print_structs, print_table
from meltwatch.terminal import JsonFlag, out, print_warnings, progress

if TYPE_CHECKING:
    from meltwatch_stream.control import Control
    from meltwatch_stream.store.folder import DataFolder
    from meltwatch_stream.store.job_totals import Job
    from meltwatch_stream.store.log import Actor

app = typer.Typer(help="List, start, end, archive and restore jobs.", no_args_is_help=True)
JobName = Annotated[str, typer.Argument(metavar="JOB")]
_COUNTS = ("ok", "defect", "idle", "unknown", "lost")


@app.command("list")
@with_folder
def list_jobs(folder: "DataFolder", limit: LimitFlag = 20, as_json: JsonFlag = False) -> None:
    """List the newest jobs with their totals."""
    from meltwatch_stream.store import job_totals

    with folder.reading() as db:
        found = job_totals.list_jobs(db, limit)
    if as_json:
        print_structs(found)
    else:
        _print_jobs(found)


@app.command()
@with_folder
def show(folder: "DataFolder", job: JobName, as_json: JsonFlag = False) -> None:
    """Show a job's totals, layer by layer."""
    from meltwatch_stream.store import job_totals

    with folder.reading() as db:
        totals, layers = job_totals.job(db, job), job_totals.layers(db, job)
    if as_json:
        print_structs({"job": totals, "layers": layers})
        return
    _print_jobs([totals])
    if totals.archive:
        out.print(f"Its verdicts and unlabelled pixels are in {totals.archive}")
    out.print()
    rows = (
        (
            each.layer,
            local_time(each.first_us),
            *(getattr(each, name) for name in _COUNTS),
            each.width_mean and f"{each.width_mean:.3g} ± {each.width_sd:.2g} {each.unit}",
        )
        for each in layers
    )
    print_table(("layer", "started", *_COUNTS, "pool width"), rows, "No frames yet.")


@app.command()
@with_folder
def start(
    folder: "DataFolder", control: "Control", job: JobName, as_json: JsonFlag = False
) -> None:
    """Start a job, and end the open one."""
    print_outcome(control.start_job(job), as_json)
    if not folder.is_monitored:
        print_warnings(["nothing is recorded until `meltwatch run` is running"])


@app.command()
@with_folder
def end(control: "Control", as_json: JsonFlag = False) -> None:
    """End the open job. An approved model then takes over."""
    print_outcome(control.end_job(), as_json)


@app.command()
@with_folder
def archive(
    folder: "DataFolder",
    actor: "Actor",
    job: JobName,
    to: Annotated[Path, typer.Option("--out", metavar="DIR", help="A new folder.")],
    remove: Annotated[
        bool,
        typer.Option("--remove", help="Then free the job's verdicts and unlabelled pixels here."),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Copy all about a job into a folder of its own, with checksums."""
    from meltwatch_stream.store.archive import archive_job

    with progress() as report:
        done = archive_job(folder, job, to, remove, report, actor)
    print_outcome(done, as_json)


@app.command()
def verify(
    archived: Annotated[Path, typer.Argument(metavar="ARCHIVE")], as_json: JsonFlag = False
) -> None:
    """Check an archive against its checksums."""
    from meltwatch_stream.store.archive import verify_archive

    print_outcome(f"all {len(verify_archive(archived))} files match their checksums", as_json)


@app.command()
def restore(
    archived: Annotated[Path, typer.Argument(metavar="ARCHIVE")],
    config: ConfigFlag = None,
    cell: CellFlag = None,
    data_dir: DataDirFlag = None,
    by: ByFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Check an archive, and bring its job into this data folder or a new one."""
    from meltwatch_stream.store.archive import restore_job
    from meltwatch_stream.store.log import Actor

    target = settings_from(config, cell=cell, data_dir=data_dir).folder
    with progress() as report:
        done = restore_job(archived, target, report, Actor.local(by))
    print_outcome(done, as_json)


def _print_jobs(jobs: list["Job"]) -> None:
    rows = (
        (
            each.name,
            local_time(each.started_us),
            local_time(each.ended_us) or "open",
            each.layers,
            *(getattr(each, name) for name in _COUNTS),
            each.alarms,
            each.unacknowledged,
        )
        for each in jobs
    )
    header = "job", "started", "ended", "layers", *_COUNTS, "alarms", "unacknowledged"
    print_table(header, rows, "No jobs yet.")
