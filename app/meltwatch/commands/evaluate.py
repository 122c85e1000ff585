"""`meltwatch evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from meltwatch.terminal import JsonFlag, out, print_json, print_warnings, progress

if TYPE_CHECKING:
    from meltwatch_training.figures import Figures

GoodFlag = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The good class, if not ok, good, normal, pass or the like."),
]


def evaluate(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    data: Annotated[Path, typer.Argument(help="Class folders, or a folder with a labels.csv.")],
    good: GoodFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Test a model on labelled frames that it has not seen."""
    import meltwatch_training
    from meltwatch_models.model import Model

    loaded = Model.load(model)
    dataset = meltwatch_training.load_dataset(data, good=good)
    with progress() as report:
        result = meltwatch_training.evaluate(loaded, dataset, report)
    if as_json:
        about = {"model": loaded.id, "frames": len(dataset), "threshold": loaded.info.threshold}
        print_json(about | result.figures.model_dump() | {"warnings": result.warnings})
        return
    out.print(
        f"Model {loaded.id} on {len(dataset):,} frames, threshold {loaded.info.threshold:.3g} "
        "(95% intervals):"
    )
    print_figures(result.figures)
    answers = list(next(iter(result.figures.confusion.values())))
    table = Table("true \\ judged", *answers, box=None, pad_edge=False)
    for truth, row in result.figures.confusion.items():
        table.add_row(truth, *(str(cell.count) for cell in row.values()))
    out.print()
    out.print(table)
    print_warnings(result.warnings)


def print_figures(figures: "Figures") -> None:
    kinds = figures.recall_by_kind if len(figures.recall_by_kind) > 1 else {}
    for name, figure in (
        ("Recall", figures.recall),
        *((f"  {kind}", recall) for kind, recall in kinds.items()),
        ("False alarms", figures.false_alarm_rate),
        ("Precision", figures.precision if figures.recall else None),
        ("Average precision", figures.average_precision),
        ("AUC", figures.auc),
    ):
        if figure:
            out.print(f"  {name:<18} {figure}")
