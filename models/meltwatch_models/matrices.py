"""Thermal frames that were exported as CSV matrices."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meltwatch_models.csv_text import SEPARATORS, decimal_mark, find_separator, number, split

MAX_MATRIX_BYTES = 50_000_000
_MIN_SIDE = 4
_THOUSANDS = re.compile(r"(?=.*\.)(?:(?:\d{1,2}\.\d{3}|\d{1,3})(?:;|$))+")


def parse_matrix(text: str) -> NDArray[np.float64]:
    """The numbers of a matrix, without any title, header row or index column.

    `ValueError` says what keeps the text from being one.
    """
    lines = [
        (count, line) for count, line in enumerate(text.splitlines(), 1) if line.strip(' \t;,"')
    ]
    if len(lines) < _MIN_SIDE:
        raise ValueError(f"it has fewer than {_MIN_SIDE} rows")
    last_number, last = lines[-1]
    separator = find_separator(last.strip(), lambda cells: len(cells) > 1, SEPARATORS + " ") or ","
    mark = decimal_mark(cell.strip() for cell in next(split([last], separator)))
    if not mark and separator == ";" and _THOUSANDS.fullmatch(last.strip(" ;").partition(";")[2]):
        raise ValueError(
            f"in line {last_number}, a point may mark thousands or decimals; "
            "export without thousands marks, with decimal commas"
        )
    cells = split((line.strip(" ") for _, line in lines), separator)
    rows: list[NDArray[np.float64]] = []
    for (line_number, _), row in zip(lines, cells, strict=True):
        while row and not row[-1].strip():
            row.pop()
        values = _numbers(row, mark, separator)
        if not rows and _is_heading(row, values):
            continue
        if len(values) < len(row):
            raise ValueError(f"line {line_number} holds a cell that is empty or no number")
        if rows and len(values) != len(rows[0]):
            raise ValueError(f"line {line_number} has {len(values)} values, not {len(rows[0])}")
        rows.append(values)
    if len(rows) < _MIN_SIDE:
        raise ValueError("it holds no block of plain numbers; export without units")
    matrix = np.array(rows)
    return matrix[:, 1:] if _counts_up(matrix[:, 0]) else matrix


def _numbers(row: list[str], mark: str | None, separator: str) -> NDArray[np.float64]:
    """The cells that are numbers. Between other separators, a doubtful comma marks decimals."""
    thousands = {".": ",", ",": "."}[mark] if mark else "," if separator == "," else None
    text = "".join(row)
    if not thousands or thousands not in text:
        row, mark = [cell.replace(",", ".") for cell in row] if "," in text else row, "."
        with suppress(ValueError):
            return np.array(row, np.float64)  # many times faster than cell by cell
    values = []
    for cell in row:
        with suppress(ValueError):
            values.append(number(cell, mark))
    return np.array(values)


def _is_heading(row: list[str], values: NDArray[np.float64]) -> bool:
    """Whether a row is a title or names the columns, and not a row of pixels with a bad cell."""
    return len(values) < max(_MIN_SIDE, len(row) // 2) or _counts_up(values[1:])


def _counts_up(values: NDArray[Any]) -> bool:
    """Whether these are row or column numbers, from 0, 1 or (after a corner cell) 2."""
    return values[0] in (0, 1, 2) and bool((np.diff(values) == 1).all())
