"""The `meltwatch` command."""

import logging
from typing import Annotated

import typer

from meltwatch.commands import (
    alarms,
    analyze,
    bands,
    baseline,
    bench,
    cameras,
    console,
    demo,
    doctor,
    evaluate,
    init,
    jobs,
    label,
    models,
    opcua,
    report,
    retrain,
    run,
    score,
    study,
    train,
    watch,
)
from meltwatch.terminal import err, out
from meltwatch_models.errors import InputError, MeltwatchError

app = typer.Typer(
    help="In-situ melt-pool monitoring for laser metal deposition.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(analyze.analyze)
app.command()(train.train)
app.command()(score.score)
app.command()(evaluate.evaluate)
app.command()(run.run)
app.command()(watch.watch)
app.command()(retrain.retrain)
app.command()(baseline.baseline)
app.add_typer(study.app, name="study")
app.add_typer(label.app, name="label")
app.add_typer(models.app, name="models")
app.add_typer(jobs.app, name="jobs")
app.add_typer(alarms.app, name="alarms")
app.add_typer(bands.app, name="bands")
app.command()(console.console)
app.command()(report.report)
app.command()(init.init)
app.command()(cameras.cameras)
app.command()(opcua.opcua)
app.command()(doctor.doctor)
app.command()(bench.bench)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        out.print(f"meltwatch {version('meltwatch')}")
        raise typer.Exit


@app.callback()
def _common_flags(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("meltwatch").setLevel(logging.INFO)
    try:
        app(prog_name="meltwatch")
    except (MeltwatchError, OSError) as error:
        err.print(f"meltwatch: {error}", style="red")
        raise SystemExit(2 if isinstance(error, InputError) else 1) from error
