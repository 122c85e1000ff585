"""Results as tables in the terminal, or as JSON."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from meltwatch.report.wording import moment
from meltwatch.terminal import out, print_json


def local_time(t_us: int | None) -> str:
    return "" if t_us is None else moment(t_us)


def print_structs(result: object) -> None:
    import msgspec

    print_json(msgspec.to_builtins(result, enc_hook=str))


def print_outcome(result: object, as_json: bool) -> None:
    """What was done: a sentence, or a result that prints as one."""
    if as_json:
        print_structs({"message": result} if isinstance(result, str) else result)
    else:
        out.print(str(result))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    """Nothing is cut or wrapped, so that ids can be copied and lines searched."""
    lines = [[_cell(value) for value in row] for row in (header, *rows)]
    if len(lines) == 1:
        out.print(empty)
        return
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (text + " " * (w - cell_len(text)) for text, w in zip(line, widths, strict=True))
        out.print("  ".join(cells).rstrip(), style="bold" if line is lines[0] else None)


def _cell(value: object) -> str:
    text = "" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else repr(text)
