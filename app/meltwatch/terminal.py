"""What commands share in the terminal: plain text, JSON results and progress."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

# Markup is off: file, class and job names stay text.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def print_json(result: object) -> None:
    typer.echo(json.dumps(result, indent=2, default=str, allow_nan=False))


def print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        err.print(f"Warning: {warning}", style="yellow")


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield `report(step, done, total)`: a bar on a terminal, else one line per step."""
    columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task("")

        def report(step: str, done: int, total: int) -> None:
            if not err.is_terminal and step != bar.tasks[0].description:
                err.print(step)
            bar.update(task, description=step, completed=done, total=total or None)

        yield report
