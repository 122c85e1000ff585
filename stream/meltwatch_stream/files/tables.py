"""Tables as spreadsheets and people save them."""

import csv
import io
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from meltwatch_models.csv_text import decode_text, find_separator, split
from meltwatch_models.errors import InputError

MAX_TABLE_BYTES = 100_000_000
_HEADER_LINES = 30
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", *_WORKBOOKS, ".tsv", ".txt")


class NoHeaderError(InputError):
    """The file is not the kind of table that was looked for."""


def find_table(folder: Path, stem: str) -> Path | None:
    """The table of that name in `folder`, in any letter case; CSV goes before other kinds."""
    files = {path.name.lower(): path for path in folder.iterdir()}
    return next((files[stem + each] for each in TABLE_SUFFIXES if stem + each in files), None)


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
        for text in _sheets(table):
            lines = enumerate(islice(text, _HEADER_LINES), 1)
            headers = (
                (number, line, found)
                for number, line in lines
                if (found := find_separator(line, lambda cells: is_header(set(named(cells)))))
            )
            if header := next(headers, None):
                break
        else:
            raise NoHeaderError(
                f"{table} has no header with {wanted} in its first {_HEADER_LINES} lines; "
                f"add one, such as: {example}"
            )
        above, line, separator = header
        columns = named(next(split([line], separator)))
        if twice := [name for name in columns if name and columns.count(name) > 1]:
            raise InputError(f"{table}, line {above}: two columns are '{twice[0]}'; rename one")
        reader = split(text, separator)
        for cells in reader:
            if opened := _swallowed_lines(cells, separator, len(columns)):
                raise InputError(
                    f"{table}, line {above + reader.line_num - opened}: a quote opens here and "
                    "takes in the rows below; close it, or remove it"
                )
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
    except csv.Error as error:
        raise InputError(f"{table} is not valid CSV ({error}); check its quotes") from error


def _swallowed_lines(cells: list[str], separator: str, columns: int) -> int:
    """How many line breaks a row holds, unless they are only those of a remark."""
    for cell in cells:
        if "\n" not in cell:
            continue
        least = 1 if cell.endswith("\n") else max(1, columns // 2)
        if any(line.count(separator) >= least for line in cell.split("\n")[1:]):
            return "".join(cells).removesuffix("\n").count("\n")
    return 0


def _sheets(table: Path) -> Iterator[io.StringIO]:
    """A text file, or each sheet of a workbook as the text that Excel would save."""
    if table.suffix.lower() not in _WORKBOOKS:
        # With the last line ended, a quote that is never closed leaves a cell that ends so.
        yield io.StringIO(decode_text(table.read_bytes()) + "\n", newline=None)
        return
    try:
        with CalamineWorkbook.from_path(table) as workbook:
            sheets = [
                workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
                for name in workbook.sheet_names
            ]
    except CalamineError as error:
        raise InputError(f"{table} is not a readable workbook ({error}); save it again") from error
    for rows in sheets:
        text = io.StringIO()
        csv.writer(text, delimiter="\t").writerows(map(_cell_text, row) for row in rows)
        text.seek(0)
        yield text


def _cell_text(cell: object) -> str:
    """A workbook holds every number as a float, but layer 3 is not layer 3.0."""
    return f"{cell:.0f}" if isinstance(cell, float) and cell.is_integer() else str(cell)
