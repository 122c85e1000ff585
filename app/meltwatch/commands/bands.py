"""`meltwatch bands`."""

from typing import TYPE_CHECKING, Annotated

import typer

from meltwatch.folder_flags import with_folder
from meltwatch.options import RecipeFlag
from meltwatch.tables import print_outcome, print_structs, print_table
from meltwatch.terminal import JsonFlag

if TYPE_CHECKING:
    from meltwatch_stream.control import Control
    from meltwatch_stream.store.folder import DataFolder

app = typer.Typer(help="List, learn, set and clear the measures' bands.", no_args_is_help=True)
Names = Annotated[
    list[str] | None,
    typer.Argument(metavar="[MEASURE]...", help="Such as width or signals.NAME. Default: all."),
]


@app.command("list")
@with_folder
def list_bands(folder: "DataFolder", recipe: RecipeFlag = None, as_json: JsonFlag = False) -> None:
    """List the bands in force."""
    from meltwatch_stream.store import recipes

    with folder.reading() as db:
        bands = recipes.choice(db, recipe)[1].bands
    if as_json:
        print_structs(bands)
        return
    rows = ((name, str(band), band.job or "set by hand") for name, band in bands.items())
    print_table(("measure", "band", "learned from"), rows, "No bands.")


@app.command()
@with_folder
def learn(
    control: "Control",
    job: Annotated[str, typer.Argument(metavar="JOB", help="A job that went well.")],
    names: Names = None,
    recipe: RecipeFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Learn bands from a good job. One set by hand stays, unless its measure is named."""
    print_outcome(control.learn_bands(job, names or (), recipe), as_json)


@app.command("set", context_settings={"ignore_unknown_options": True})  # for negative edges
@with_folder
def set_band(
    control: "Control",
    name: Annotated[str, typer.Argument(metavar="MEASURE")],
    low: float,
    high: float,
    recipe: RecipeFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Set a measure's band, in the unit in which it is published."""
    print_outcome(control.set_band(name, low, high, recipe), as_json)


@app.command()
@with_folder
def clear(
    control: "Control", names: Names = None, recipe: RecipeFlag = None, as_json: JsonFlag = False
) -> None:
    """Remove bands."""
    print_outcome(control.clear_bands(names or (), recipe), as_json)
