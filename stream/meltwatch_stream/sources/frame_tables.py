"""The tables beside a recording, such as `labels.csv` or a robot's log, joined to its frames."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from meltwatch_models.csv_text import decimal_mark, number
from meltwatch_models.errors import InputError
from meltwatch_models.frames import frame_files
from meltwatch_stream.files.tables import TABLE_SUFFIXES, NoHeaderError, read_rows
from meltwatch_stream.sources.stored import FileReader

Column: TypeAlias = NDArray[np.float64]
"""NaN stands for an empty cell."""

GENERIC_NAMES = ("frames", "images", "video")
"""A recording of such a name is what its folder is about."""

_SPELLINGS = {
    "x": "x_mm", "y": "y_mm", "z": "z_mm", "power": "power_w", "laser_power_w": "power_w",
    "feed": "feed_mm_s", "standoff": "standoff_mm", "laser": "laser_on", "filename": "file",
    "file_name": "file", "image": "file", "t": "time", "t_s": "time", "time_s": "time",
    "timestamp": "time", "datetime": "time", "t_ms": "time_ms", "t_us": "time_us",
}  # fmt: skip
_PER_SECOND = {"time": 1, "time_ms": 1e3, "time_us": 1e6}
_KEYS = {"file", "frame", *_PER_SECOND}
_NOT_READINGS = {"", "label", "run", "group", "job", "stale", *_KEYS}
_SWITCH = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}
_POSITIONS = ("x_mm", "y_mm", "z_mm")
_UNIX_S = 1e9
_HELD_S = 2.0
_MOST_TABLES = 8


@dataclass(frozen=True)
class FrameTable:
    """A table's numbers, with the frame that each row is about or the time at which it holds."""

    path: Path
    columns: dict[str, Column]
    frames: NDArray[np.int64] | None
    times_s: Column | None

    @property
    def is_dated(self) -> bool:
        return self.times_s is not None and bool(self.times_s[0] > _UNIX_S)

    def by_frame(self, length: int) -> dict[str, Column]:
        columns = {name: np.full(length, np.nan) for name in self.columns}
        for name, values in self.columns.items():
            columns[name][self.frames] = values
        return columns

    def by_time(self, times_s: Column) -> dict[str, Column]:
        """Positions are interpolated; other values hold until the next, but not across a gap."""
        assert self.times_s is not None
        columns = {}
        for name, values in self.columns.items():
            given = np.isfinite(values)
            at_s, values = self.times_s[given], values[given]
            row = np.searchsorted(at_s, times_s + 1e-6, "right") - 1
            held_s = max(_HELD_S, 3 * np.median(np.diff(at_s))) if len(at_s) > 1 else np.inf
            covered = (row >= 0) & (times_s - at_s[row] <= held_s)
            if name in ("layer", "track"):  # a log may list only their changes
                covered = row >= 0
            joined = values[row]
            if name in _POSITIONS:
                is_near = np.append(np.diff(at_s), np.inf)[row] <= held_s
                joined = np.where(is_near, np.interp(times_s, at_s, values).round(4), joined)
            columns[name] = np.where(covered, joined, np.nan)
        return columns


def tables_beside(reader: FileReader) -> Iterator[tuple[Path, bool]]:
    """The tables that may be about a recording, and for each whether it can be about no other."""
    own, is_one_file = set(reader.files), len(reader.files) == 1
    stem, folder = reader.files[0].stem.lower(), reader.folder.resolve()
    suffix = reader.files[0].suffix.lower()
    for place in (reader.folder, folder.parent):
        with suppress(OSError):
            files = [each for each in place.iterdir() if each.name[0] not in ".~"]
            tables = [each for each in files if each.suffix.lower() in TABLE_SUFFIXES]
            if place is reader.folder:
                others = set(frame_files(set(files).difference(tables), with_videos=True)) - own
                tables = [each for each in tables if each not in own]
                alone = not is_one_file or not any(each.suffix.lower() == suffix for each in others)
            else:
                alone = folder.name.lower() in GENERIC_NAMES and alone
            tables.sort(key=lambda each: (not _is_named(each, stem), each.name))
            for table in tables[:_MOST_TABLES]:
                is_twin = place is reader.folder and is_one_file and _is_named(table, stem, ())
                yield table, alone or is_twin


def _is_named(table: Path, stem: str, usual: Sequence[str] = ("labels", "signals")) -> bool:
    """As `weld3.csv` and `weld3_robot.csv` are for `weld3.mp4`, but not `weld31.csv`."""
    name = table.stem.lower()
    return name in usual or bool(re.fullmatch(rf"{re.escape(stem)}([-_. ]\D*)?", name))


def read_table(path: Path, reader: FileReader, is_own: bool) -> FrameTable | None:
    """None for a file that is no table of this recording; `InputError` for a faulty one."""
    cells: dict[str, list[str]] = {}
    keys = _KEYS if is_own else {"file"}
    with suppress(NoHeaderError):
        for _, row in read_rows(path, lambda names: bool(names & keys), "", "", _column):
            for name, cell in row.items():
                cells.setdefault(name, []).append(cell)
    if not cells or "verdict" in cells or "rank" in cells:  # meltwatch's own results
        return None
    mark = decimal_mark(cell for name in cells.keys() - {"file"} for cell in cells[name][:1000])
    rows, frames = _rows_and_frames(path, cells, reader)
    if not len(rows):
        return None
    clock = next((name for name in _PER_SECOND if name in cells), None)
    times_s = _times(path, clock, cells[clock], mark)[rows] if clock else None
    if frames is None:  # a log, whose rows need a time
        assert times_s is not None
        rows, times_s = rows[np.isfinite(times_s)], times_s[np.isfinite(times_s)]
        if not len(rows) or (np.diff(times_s) < 0).any():
            raise InputError(f"{path}: its times must rise from row to row")
    columns = {
        name: values[rows]
        for name in cells
        if name not in _NOT_READINGS
        and np.isfinite((values := _numbers(cells[name], mark))[rows]).any()
    }
    return FrameTable(path, columns, frames, times_s)


def _rows_and_frames(
    path: Path, cells: dict[str, list[str]], reader: FileReader
) -> tuple[NDArray[np.int64], NDArray[np.int64] | None]:
    """The rows that are about this recording, and their frames if the table names them."""
    count = len(next(iter(cells.values())))
    first, lengths = np.zeros(count, np.int64), np.full(count, reader.length)
    if "file" in cells:
        home, within = path.parent.resolve(), reader.folder.resolve()
        above = within.relative_to(home).as_posix() if within.is_relative_to(home) else "."
        names = (each.relative_to(reader.folder).as_posix() for each in reader.files)
        numbers = {str(PurePosixPath(above, name)).casefold(): n for n, name in enumerate(names)}
        if within.name.lower() in GENERIC_NAMES:
            numbers = {each.name.casefold(): n for n, each in enumerate(reader.files)} | numbers
        spelled = (str(PurePosixPath(cell.replace("\\", "/"))).casefold() for cell in cells["file"])
        files = np.array([numbers.get(name, -1) for name in spelled])
        first = np.array(reader.starts)[files]
        lengths = np.where(files < 0, 0, np.diff(reader.starts)[files])
    if "frame" in cells and ("file" not in cells or lengths.max() > 1):
        pages = _numbers(cells["frame"], ".")
        if not (pages == 0).any() and (pages == lengths).any():  # counted from 1
            pages -= 1
        rows = np.flatnonzero((pages >= 0) & (pages < lengths))
        return rows, first[rows] + pages[rows].astype(np.int64)
    rows = np.flatnonzero(lengths)
    if "file" not in cells or (lengths.max() > 1 and cells.keys() & _PER_SECOND):
        return rows, None
    frames = [np.arange(first[row], first[row] + lengths[row]) for row in rows]
    return np.repeat(rows, lengths[rows]), np.concatenate([rows[:0], *frames])


def _column(name: str) -> str:
    """One spelling for 'X [mm]' and 'x_mm'."""
    joined = "_".join(re.findall(r"[^\W_]+", name))
    return _SPELLINGS.get(joined, joined)


def _numbers(cells: list[str], mark: str | None) -> Column:
    """All NaN for a column of texts."""
    values = None
    if mark != ",":
        with suppress(ValueError):
            values = np.array([cell or "nan" for cell in cells], np.float64)
    if values is None:
        values = np.array([_number(cell, mark) for cell in cells])
    is_text = np.isfinite(values).sum() < sum(map(bool, cells)) / 2
    return np.where(np.isfinite(values) & ~is_text, values, np.nan)


def _number(cell: str, mark: str | None) -> float:
    try:
        return number(cell, mark)
    except ValueError:
        return _SWITCH.get(cell.lower(), math.nan)


def _times(path: Path, name: str, cells: list[str], mark: str | None) -> Column:
    """Seconds: Unix time where the table gives dates."""
    if not any(":" in cell for cell in cells[:10]):
        times = _numbers(cells, mark) / _PER_SECOND[name]
        while np.isfinite(times).any() and np.nanmax(times) > 100 * _UNIX_S:  # ms, µs or ns
            times /= 1000
        return times
    try:
        return np.array([_moment_s(cell) for cell in cells])
    except ValueError as error:
        raise InputError(
            f"{path}: give its times in seconds or as 2027-01-31 14:05:30.25"
        ) from error


def _moment_s(cell: str) -> float:
    """A bare time of day counts from midnight."""
    if clock := re.fullmatch(r"(\d+):(\d\d):(\d\d(?:[.,]\d+)?)", cell):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
    return datetime.fromisoformat(cell).timestamp() if cell else math.nan
