"""`meltwatch jobs`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meltwatch.folder_flags import with_folder
from meltwatch.options import ByFlag, CellFlag, ConfigFlag, DataDirFlag, LimitFlag, settings_from
from meltwatch.report.wording import percent, reason, unmonitored
from meltwatch.tables import local_time, print_outcome, print_structs, print_table
from meltwatch.terminal import JsonFlag, out, print_warnings, progress

if TYPE_CHECKING:
    from meltwatch_stream.control import Control
    from meltwatch_stream.review.acceptance import Assessment
    from meltwatch_stream.store.folder import DataFolder
    from meltwatch_stream.store.log import Actor

app = typer.Typer(
    help="List, start, end, sign off, export, archive and restore jobs.", no_args_is_help=True
)
JobName = Annotated[str, typer.Argument(metavar="JOB")]
PartFlag = Annotated[str | None, typer.Option(metavar="TEXT", help="An empty text clears it.")]
NoteFlag = Annotated[str, typer.Option(metavar="TEXT", help="Why; it goes into the report.")]
_COUNTS = ("ok", "defect", "idle", "unknown", "lost")


@app.command("list")
@with_folder
def list_jobs(folder: "DataFolder", limit: LimitFlag = 20, as_json: JsonFlag = False) -> None:
    """List the newest jobs with their totals."""
    from meltwatch_stream.review.acceptance import assess
    from meltwatch_stream.store import job_totals

    monitored = folder.is_monitored
    with folder.reading() as db:
        found = [assess(db, each.name, monitored) for each in job_totals.list_jobs(db, limit)]
    if as_json:
        print_structs([_fields(each) for each in found])
    else:
        _print_jobs(found)


@app.command()
@with_folder
def show(folder: "DataFolder", job: JobName, as_json: JsonFlag = False) -> None:
    """Show a job's totals, layer by layer."""
    from meltwatch_stream.review.acceptance import assess
    from meltwatch_stream.store.queries import coverage

    with folder.reading() as db:
        assessment, layers = assess(db, job, folder.is_monitored), coverage.layers(db, job)
    if as_json:
        print_structs({"job": _fields(assessment), "layers": layers})
        return
    _print_jobs([assessment])
    for check in assessment.checks:
        out.print(f"{check.outcome}: {reason(check, assessment)}")
    if assessment.job.archive:
        out.print(f"Its verdicts and unlabelled pixels are in {assessment.job.archive}")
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
@partial(with_folder, create=True)
def start(
    folder: "DataFolder",
    control: "Control",
    job: JobName,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with an ended job.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Start a job, and end the open one. The data folder is made if need be."""
    print_outcome(control.start_job(job, resume), as_json)
    if not folder.is_monitored:
        print_warnings([f"nothing is recorded until `meltwatch run` is running on {folder.path}"])


@app.command()
@with_folder
def end(control: "Control", as_json: JsonFlag = False) -> None:
    """End the open job. An approved model then takes over."""
    print_outcome(control.end_job(), as_json)


@app.command()
@with_folder
def describe(
    control: "Control",
    job: JobName,
    part_number: PartFlag = None,
    serial: PartFlag = None,
    material: PartFlag = None,
    operator: PartFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Say what a job made, and who made it, for its report."""
    texts = {
        "part_number": part_number,
        "serial": serial,
        "material": material,
        "operator": operator,
    }
    given = {name: text for name, text in texts.items() if text is not None}
    if not given:
        raise typer.BadParameter("give --part-number, --serial, --material or --operator")
    print_outcome(control.describe_part(job, **given), as_json)


@app.command()
@with_folder
def accept(
    control: "Control", job: JobName, note: NoteFlag = "", as_json: JsonFlag = False
) -> None:
    """Sign an ended job off as accepted. One that does not pass needs a note."""
    print_outcome(control.sign_off(job, "accepted", note), as_json)


@app.command()
@with_folder
def reject(
    control: "Control", job: JobName, note: NoteFlag = "", as_json: JsonFlag = False
) -> None:
    """Sign an ended job off as rejected."""
    print_outcome(control.sign_off(job, "rejected", note), as_json)


@app.command()
@with_folder
def export(
    folder: "DataFolder",
    job: JobName,
    to: Annotated[Path, typer.Option("--out", metavar="FILE", help="Ends in .parquet or .csv.")],
    as_json: JsonFlag = False,
) -> None:
    """Write one row for each frame: time, verdict, score, measures, context, signals and label."""
    from meltwatch_stream.export import export_job

    with progress() as report:
        rows = export_job(folder.path, job, to, report)
    print_outcome(f"wrote {rows:,} rows to {to}", as_json)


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
    if done.damaged:
        raise typer.Exit(1)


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


def _fields(assessment: "Assessment") -> dict[str, object]:
    from msgspec.structs import asdict

    coverage, signed = assessment.coverage, assessment.signed
    return (
        asdict(assessment.job)
        | assessment.part._asdict()
        | {
            "coverage": None if coverage.start_unseen else coverage.share,
            "unmonitored_us": coverage.unmonitored_us,
            "gaps": len(coverage.outages),
            "result": assessment.result,
            "rules": {each.rule: each.outcome for each in assessment.checks},
            "sign_off": signed and signed._asdict() | {"changed_since": assessment.is_outdated},
        }
    )


def _print_jobs(assessments: list["Assessment"]) -> None:
    rows = (
        (
            each.job.name,
            local_time(each.job.started_us),
            local_time(each.job.ended_us) or "open",
            *(getattr(each.job, name) for name in ("layers", *_COUNTS, "alarms", "unacknowledged")),
            ("<= " if each.coverage.start_unseen else "") + percent(each.coverage.share),
            unmonitored(each.coverage),
            each.result,
            each.signed and each.signed.decision + (", changed since" if each.is_outdated else ""),
        )
        for each in assessments
    )
    header = "job", "started", "ended", "layers", *_COUNTS, "alarms", "unacknowledged"
    print_table((*header, "judged", "unmonitored", "result", "signed"), rows, "No jobs yet.")
