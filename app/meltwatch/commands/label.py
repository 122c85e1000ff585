"""`meltwatch label`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meltwatch.folder_flags import with_folder
from meltwatch.options import JobFlag, LimitFlag, RecipeFlag
from meltwatch.tables import local_time, print_outcome, print_structs, print_table
from meltwatch.terminal import JsonFlag, out, print_warnings, progress
from meltwatch_models.errors import InputError

if TYPE_CHECKING:
    from meltwatch_stream.control import Control
    from meltwatch_stream.store.folder import DataFolder
    from meltwatch_stream.store.log import Actor

app = typer.Typer(help="Say what frames really were, and review them.", no_args_is_help=True)
LabelName = Annotated[str, typer.Argument(metavar="LABEL", help="ok, or a kind of defect.")]
NewKindFlag = Annotated[
    bool, typer.Option("--new-kind", help="Take a label as new although it is like a known one.")
]
_SHOWN_ROWS = 50


@app.command()
@with_folder
def frames(
    folder: "DataFolder",
    control: "Control",
    run: Annotated[str, typer.Argument(metavar="RUN", help="The `run` of the frames' messages.")],
    span: Annotated[str, typer.Argument(metavar="SEQ[-LAST]", help="Such as 1041, or 1041-1100.")],
    label: LabelName,
    new_kind: NewKindFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Label a frame, or a range of frames."""
    found = re.fullmatch(r"(\d{1,15})(?:\s*(?:-|:|\.\.)\s*(\d{1,15}))?", span.strip())
    if found is None:
        raise InputError(f"{span!r} names no frames; give a `seq` such as 1041, or 1041-1100")
    _check_kind(folder, label, new_kind)
    print_outcome(control.label(run, int(found[1]), int(found[2] or found[1]), label), as_json)


@app.command()
@with_folder
def alarm(
    folder: "DataFolder",
    control: "Control",
    alarm_id: Annotated[str, typer.Argument(metavar="ID", help="From `meltwatch alarms list`.")],
    label: LabelName,
    new_kind: NewKindFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Label an alarm's frames; ok makes it a false alarm."""
    _check_kind(folder, label, new_kind)
    print_outcome(control.label_alarm(alarm_id, label), as_json)


@app.command()
@with_folder
def reference(
    folder: "DataFolder",
    actor: "Actor",
    job: Annotated[str, typer.Argument(metavar="JOB")],
    as_json: JsonFlag = False,
) -> None:
    """Take a whole job as the good reference. `meltwatch retrain` then trains from it."""
    from meltwatch_stream.review.reference import label_reference_job

    print_outcome(label_reference_job(folder, job, actor), as_json)


@app.command("import")
@with_folder
def import_results(
    folder: "DataFolder",
    actor: "Actor",
    table: Annotated[Path, typer.Argument(metavar="RESULTS.csv")],
    preview: Annotated[
        bool, typer.Option("--preview", help="Show what each row matches, and store nothing.")
    ] = False,
    job: Annotated[
        str | None, typer.Option("--job", metavar="JOB", help="For rows that name none.")
    ] = None,
    offset: Annotated[
        tuple[float, float, float],
        typer.Option(metavar="X Y Z", help="Added to part coordinates, in mm."),
    ] = (0, 0, 0),
    tolerance: Annotated[
        float, typer.Option(metavar="MM", help="How far a position may be off.")
    ] = 1.0,
    tolerance_s: Annotated[
        float, typer.Option(metavar="SECONDS", help="How far a time may be off.")
    ] = 0.5,
    time_zone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="Such as UTC or Europe/Berlin. Default: this machine's."),
    ] = None,
    skip_unmatched: Annotated[
        bool, typer.Option("--skip-unmatched", help="Go on although some rows match no frame.")
    ] = False,
    new_kind: NewKindFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Import inspection results, such as CT or cross-sections."""
    from meltwatch_stream.review.inspection import import_inspection, preview_inspection
    from meltwatch_stream.review.inspection_file import Placement

    placement = Placement(job, offset, tolerance, tolerance_s, time_zone)
    if preview:
        result = preview_inspection(folder, table, placement)
    else:
        result = import_inspection(folder, table, placement, skip_unmatched, actor, new_kind)
    if preview and not as_json:
        shown = sorted(result.rows, key=lambda each: each.frames > 0)[:_SHOWN_ROWS]
        rows = ((r.line, r.job, r.label, r.frames, r.with_pixels) for r in shown)
        print_table(("line", "job", "label", "frames", "with pixels"), rows, "")
        if len(result.rows) > len(shown):
            out.print(f"and {len(result.rows) - len(shown)} more rows; --json gives all")
    print_outcome(result, as_json)
    print_warnings(result.warnings)


@app.command()
@with_folder
def undo(
    control: "Control",
    number: Annotated[
        int, typer.Argument(metavar="SET", help="From `label history`.", min=1, max=2**53)
    ],
    as_json: JsonFlag = False,
) -> None:
    """Take back a label, a reference job or a whole import."""
    print_outcome(control.undo_label(number), as_json)


@app.command()
@with_folder
def history(
    folder: "DataFolder",
    frame: Annotated[
        tuple[str, int] | None, typer.Option(metavar="RUN SEQ", help="Only this frame's.")
    ] = None,
    limit: LimitFlag = 20,
    as_json: JsonFlag = False,
) -> None:
    """List who labelled what, the newest first."""
    from meltwatch_stream.store import label_history

    if frame and not 0 <= frame[1] < 2**53:
        raise InputError(f"{frame[1]} names no frame; give a `seq` such as 1041")
    with folder.reading() as db:
        sets = label_history.history(db, limit, frame)
    if as_json:
        print_structs(sets)
        return
    rows = (
        (s.number, local_time(s.t_us), s.who, s.via, s.origin, local_time(s.undone_us), s.note)
        for s in sets
    )
    print_table(("set", "time", "who", "via", "origin", "undone", "what"), rows, "No labels yet.")


@app.command()
@with_folder
def mistakes(folder: "DataFolder", limit: LimitFlag = 20, as_json: JsonFlag = False) -> None:
    """List the logged misclassifications: labels that disagree with the verdict."""
    from meltwatch_stream.store import label_history

    with folder.reading() as db:
        found = label_history.misclassifications(db, limit)
    if as_json:
        print_structs(found)
        return
    rows = (
        (m.label_set, m.run, f"{m.first_seq}-{m.last_seq}", m.label, m.kind, m.frames)
        for m in found
    )
    print_table(("set", "run", "frames", "label", "mistake", "count"), rows, "No logged mistakes.")


@app.command()
@with_folder
def queue(
    folder: "DataFolder",
    limit: LimitFlag = 20,
    job: JobFlag = None,
    pictures: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Write their pictures here too.")
    ] = None,
    recipe: RecipeFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """List the unlabelled frames that would teach the model most."""
    from meltwatch_stream.review.export import export_queue
    from meltwatch_stream.review.queue import review_queue

    items = review_queue(folder, limit, recipe, job)
    if pictures:
        export_queue(folder, items, pictures)
    if as_json:
        print_structs(items)
        return
    rows = ((i.run, i.seq, i.job, i.layer, i.verdict, i.score, i.why) for i in items)
    header = "run", "seq", "job", "layer", "verdict", "score", "why"
    print_table(header, rows, "No kept frame waits for a label.")


@app.command()
@with_folder
def export(
    folder: "DataFolder",
    to: Annotated[Path, typer.Option("--out", metavar="DIR", help="A new folder.")],
    recipe: RecipeFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Write the labelled frames as an ordinary data set."""
    from meltwatch_stream.review.export import export_labels

    with progress() as report:
        done = export_labels(folder, to, recipe, report)
    print_outcome(done, as_json)


def _check_kind(folder: "DataFolder", label: str, new_kind: bool) -> None:
    from meltwatch_stream.store import kinds

    if not new_kind:
        with folder.reading() as db:
            kinds.refuse_slip(label, kinds.known(db))
