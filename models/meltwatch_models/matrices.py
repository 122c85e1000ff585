"""Thermal frames that were exported as CSV matrices."""

import csv
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_MATRIX_BYTES = 50_000_000
_MIN_SIDE = 4
_THOUSANDS = re.compile(r"(?=.*\.)(?:(?:\d{1,2}\.\d{3}|\d{1,3})(?:;|$))+")


def parse_matrix(text: str) -> NDArray[np.float64]:
    """The numbers of a matrix, without any title, header row or index column.

    `ValueError` says what keeps the text from being one.
    """
    lines = [
        (number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip(' \t;,"')
    ]
    if len(lines) < _MIN_SIDE:
        raise ValueError(f"it has fewer than {_MIN_SIDE} rows")
    separator = max("\t;,| ", key=lambda each: each in lines[-1][1].strip())
    if separator != ",":
        if separator == ";" and _THOUSANDS.fullmatch(lines[-1][1].strip(" ;").partition(";")[2]):
            raise ValueError(
                f"in line {lines[-1][0]}, a point may mark thousands or decimals; "
                "export without thousands marks, with decimal commas"
            )
        lines = [(number, line.replace(",", ".")) for number, line in lines]
    cells = csv.reader(
        (line.strip(" ") for _, line in lines), delimiter=separator, skipinitialspace=True
    )
    rows: list[NDArray[np.float64]] = []
    for (number, _), row in zip(lines, cells, strict=True):
        while row and not row[-1].strip():
            row.pop()
        try:
            values = np.array(row, np.float64)
        except ValueError:
            values = np.empty(0)
        if not rows and _is_heading(row, values):
            continue
        if len(values) == 0:
            raise ValueError(f"line {number} holds a cell that is empty or no number")
        if rows and len(values) != len(rows[0]):
            raise ValueError(f"line {number} has {len(values)} values, not {len(rows[0])}")
        rows.append(values)
    if len(rows) < _MIN_SIDE:
        raise ValueError(
            "it holds no block of plain numbers; export without units and thousands marks"
        )
    matrix = np.array(rows)
    return matrix[:, 1:] if _counts_up(matrix[:, 0]) else matrix


def _is_heading(row: list[str], values: NDArray[np.float64]) -> bool:
    """Whether a row is a title or names the columns, and not a row of pixels with a bad cell."""
    numbers = [float(cell) for cell in row if cell.strip().replace(".", "", 1).isdecimal()]
    if max(len(values), len(numbers)) < max(_MIN_SIDE, len(row) // 2):
        return True
    return len(numbers) > 2 and _counts_up(np.array(numbers[1:]))


def _counts_up(values: NDArray[Any]) -> bool:
    """Whether these are row or column numbers, from 0, 1 or (after a corner cell) 2."""
    return values[0] in (0, 1, 2) and bool((np.diff(values) == 1).all())
