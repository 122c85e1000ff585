"""The separator and the numbers of a CSV file, as people and spreadsheets write them."""

import codecs
import csv
import math
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = "\t;,|"
"""The likeliest first, where a line holds several: a comma may be part of a number."""

_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def decode_text(content: bytes) -> str:
    """Text as Excel saves it: "CSV UTF-8", "Unicode text", or plain "CSV" in Western Windows."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")


def split(lines: Iterable[str], separator: str) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_separator(
    line: str, fits: Callable[[list[str]], bool], among: str = SEPARATORS
) -> str | None:
    """The first separator that splits `line` into cells that fit."""
    return next((each for each in among if fits(next(split([line], each)))), None)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that a file's numbers show it to use. 1,234 and 1.234 show nothing."""
    marks = {
        found[1]
        for cell in cells
        if (found := re.search(r"([.,])\d+(?:[eE][+-]?\d+)?$", cell))
        and not _GROUPED.fullmatch(cell)
        and cell.count(found[1]) == 1
    }
    return marks.pop() if len(marks) == 1 else None


def number(cell: str, mark: str | None) -> float:
    """`mark` is the file's decimal mark. Where that is unknown, a point is taken for one."""
    text = re.sub(r"[\s'’]", "", cell).replace("−", "-")  # noqa: RUF001
    if mark is None and _GROUPED.fullmatch(text) and "," in text:
        raise ValueError("its comma may mark decimals or thousands; write it with a decimal point")
    other = {".": ",", ",": "."}.get(mark or "")
    if other and re.fullmatch(rf"[+-]?\d{{1,3}}(\{other}\d{{3}})+(\{mark}\d*)?", text):
        text = text.replace(other, "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError("give a plain number, such as 12.5")
    return value
