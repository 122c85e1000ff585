"""`meltwatch analyze`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meltwatch import terminal
from meltwatch.options import ConfigFlag, ModelFlag, settings_from
from meltwatch.terminal import JsonFlag, print_json, print_warnings, progress
from meltwatch_models.errors import InputError

if TYPE_CHECKING:
    from meltwatch.analysis import Analysis

_MOST_PRINTED = 10


def analyze(
    recordings: Annotated[
        list[Path],
        typer.Argument(metavar="RECORDING...", help="Videos, stacks, or folders that hold any."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The data folder to make or add to.")],
    model: ModelFlag = None,
    reference: Annotated[
        Path | None, typer.Option(metavar="RECORDING", help="A good recording to judge by.")
    ] = None,
    config: ConfigFlag = None,
    fps: Annotated[
        float | None,
        typer.Option(metavar="N", help="The frame rate. Default: what each recording states."),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", help="How many cores to use. Default: all.")
    ] = None,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask scheduler, such as tcp://HOST:8786."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the odd stretches in recordings, with no labels, model or cell."""
    from meltwatch.analysis import analyze_recordings
    from meltwatch_training.studies.settings import Machines

    if model and reference:
        raise InputError("--model and --reference both say what to judge by; give one")
    if fps is not None and not 0.001 <= fps <= 1e6:
        raise InputError(f"--fps is {fps:g}, but must lie between 0.001 and 1,000,000")
    settings = settings_from(config, model=model, data_dir=out)
    machines = Machines.from_flags(jobs=jobs, cluster=cluster)
    with progress() as report:
        analysis = analyze_recordings(recordings, out, settings, reference, fps, machines, report)
    _print_json(analysis) if as_json else _print(analysis)
    print_warnings(analysis.warnings)
    for name, why in analysis.failed.items():
        terminal.err.print(f"meltwatch: {name} was not analysed: {why}", style="red")
    if analysis.failed:
        raise typer.Exit(1 if analysis.analysed or analysis.unchanged else 2)


def _print(analysis: "Analysis") -> None:
    from meltwatch.report.wording import counted

    show, findings = terminal.out.print, analysis.findings
    if not analysis.recordings:
        return
    known = f" ({len(analysis.unchanged)} analysed before)" if analysis.unchanged else ""
    recordings = counted(len(analysis.recordings), "recording")
    show(f"{counted(len(findings), 'finding')} in {recordings}{known}.")
    for rank, (result, finding) in enumerate(findings[:_MOST_PRINTED], 1):
        show(f"{rank:>3}  {result.job}, {finding.frames}: {finding.reason}")
    show(f"Open {analysis.folder / 'index.html'}; all findings are in findings.csv beside it.")
    show(f"To review and label them: meltwatch console --data-dir {analysis.folder}")


def _print_json(analysis: "Analysis") -> None:
    from meltwatch.analysis.page import finding_rows

    fields = "recording", "job", "run", "judged_by", "model", "frames", "fps", "verdicts", "problem"
    print_json(
        {
            "out": analysis.folder,
            "recordings": [{n: getattr(each, n) for n in fields} for each in analysis.recordings],
            "analysed": analysis.analysed,
            "unchanged": analysis.unchanged,
            "failed": analysis.failed,
            "warnings": analysis.warnings,
            "findings": list(finding_rows(analysis.recordings)),
        }
    )
