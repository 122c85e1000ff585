"""CSV files as spreadsheets and people save them."""

import csv
import io
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from meltwatch_models.csv_text import find_separator, split
from meltwatch_models.errors import InputError

MAX_TABLE_BYTES = 100_000_000
_HEADER_LINES = 30


def read_rows(
    table: Path,
    is_header: Callable[[set[str]], bool],
    wanted: str,
    example: str,
    column: Callable[[str], str] = str,
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that is not empty, with its line number, keyed by `column` of the lower-case name.

    The header is the first line whose columns satisfy `is_header`. `wanted` and `example` tell
    the user what it should be, if there is none.
    """

    def named(cells: list[str]) -> list[str]:
        return [column(cell.strip().casefold()) for cell in cells]

    try:
        if table.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(
                f"{table} is over the limit of {MAX_TABLE_BYTES // 10**6} MB; split it"
            )
        text = io.StringIO(table.read_text(encoding="utf-8-sig"))
        for above, line in enumerate(islice(text, _HEADER_LINES), 1):  # noqa: B007
            if separator := find_separator(line, lambda cells: is_header(set(named(cells)))):
                break
        else:
            raise InputError(
                f"{table} has no header with {wanted} in its first {_HEADER_LINES} lines; "
                f"add one, such as: {example}"
            )
        columns = named(next(split([line], separator)))
        if twice := [name for name in columns if name and columns.count(name) > 1]:
            raise InputError(f"{table}, line {above}: two columns are '{twice[0]}'; rename one")
        reader = split(text, separator)
        for cells in reader:
            cells = [cell.strip() for cell in cells] + [""] * (len(columns) - len(cells))
            if any(cells[len(columns) :]):
                raise InputError(
                    f"{table}, line {above + reader.line_num}: there are more cells than columns; "
                    f"put quotes around values that hold {separator!r}"
                )
            if any(cells):
                yield above + reader.line_num, dict(zip(columns, cells, strict=False))
    except OSError as error:
        raise InputError(f"cannot read {table}: {error.strerror}; check the path") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{table} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    except csv.Error as error:
        raise InputError(f"{table} is not valid CSV ({error}); check its quotes") from error
