"""The `meltwatch` command."""

import logging
import sys

import typer

from meltwatch.commands import bench, cameras, demo, doctor, evaluate, init, opcua, run, score, train, watch
from meltwatch.terminal import err
from meltwatch_models.errors import InputError, MeltwatchError

app = typer.Typer(
    help="In-situ melt-pool monitoring for laser metal deposition.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(train.train)
app.command()(score.score)
app.command()(evaluate.evaluate)
app.command()(run.run)
app.command()(watch.watch)
app.command()(init.init)
app.command()(cameras.cameras)
app.command()(opcua.opcua)
app.command()(doctor.doctor)
app.command()(bench.bench)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("meltwatch").setLevel(logging.INFO)
    try:
        app(prog_name="meltwatch")
    except (MeltwatchError, OSError) as error:
        err.print(f"meltwatch: {error}", style="red")
        sys.exit(2 if isinstance(error, InputError) else 1)
