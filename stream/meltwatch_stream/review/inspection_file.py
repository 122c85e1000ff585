"""A CSV file of inspection results, read into regions in the machine's terms."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from meltwatch_models.csv_text import decimal_mark, number
from meltwatch_models.errors import InputError
from meltwatch_stream.files.tables import read_rows
from meltwatch_stream.review.times import moment_us
from meltwatch_stream.store.labelling.labels import GOOD, class_name

MAX_ROWS = 100_000
POSITIONS = ("x", "y", "z")
_NUMBERED = ("layer", "track")
_AXES = (*_NUMBERED, *POSITIONS, "time", "time_s")
_ENDS = {"from": "from", "min": "from", "start": "from", "to": "to", "max": "to", "end": "to"}
_LABEL_COLUMNS = ("finding", "result", "class")
_OTHER_UNITS = {"um", "μm", "cm", "m", "in", "inch", "px", "voxel", "voxels", "ms", "us", "h"}


@dataclass(frozen=True)
class Placement:
    """How a file's rows relate to the build."""

    job: str | None = None
    """For rows that name none."""
    offset_mm: tuple[float, float, float] = (0, 0, 0)
    """Machine coordinates are part coordinates plus this."""
    tolerance_mm: float = 1.0
    tolerance_s: float = 0.5
    time_zone: str | None = None
    """For times that name none; by default this machine's."""

    def __post_init__(self) -> None:
        tolerances = self.tolerance_mm, self.tolerance_s
        if min(tolerances) < 0 or not all(map(math.isfinite, (*tolerances, *self.offset_mm))):
            raise InputError("the offset must be three numbers, and a tolerance 0 or more")

    @property
    def zone(self) -> tzinfo | None:
        try:
            return ZoneInfo(self.time_zone) if self.time_zone else None
        except (KeyError, ValueError, OSError):
            raise InputError(
                f"there is no time zone {self.time_zone!r}; use a name such as Europe/Berlin or UTC"
            ) from None


class InspectedRegion(NamedTuple):
    line: int
    job: str
    label: str
    bounds: dict[str, tuple[float, float]]
    """The lowest and highest layer, track, x, y, z and time, as far as the row gives them."""


def read_regions(
    table: Path, placement: Placement, span_of: Callable[[str], tuple[int, int]]
) -> tuple[list[InspectedRegion], list[str]]:
    """The rows, and the columns that were ignored. `span_of` gives a job's first and last time."""
    found = read_rows(
        table,
        lambda columns: "label" in columns and any(_axis(c) or c == "job" for c in columns),
        "the column 'label' and one of job, layer, x_mm, y_mm, z_mm or time",
        "job,layer,x_mm,y_mm,label",
        _column,
    )
    rows = list(islice(found, MAX_ROWS + 1))
    if not 0 < len(rows) <= MAX_ROWS:
        raise InputError(f"{table} must have 1 to {MAX_ROWS:,} rows below its header")
    ignored = [name for name in rows[0][1] if name and not _axis(name)]
    absent = {*_NUMBERED, *POSITIONS}.difference(map(_axis, rows[0][1]))
    for name in ignored:
        if (words := set(re.split(r"[_\d]+", name))) & set(_AXES) and words & _OTHER_UNITS:
            raise InputError(f"{table}: column '{name}' is in another unit; convert it to mm or s")
        # Ignored, it would set no limit, and frames that nobody inspected would become good.
        if axis := min(words & absent, default=None):
            raise InputError(
                f"{table}: column '{name}' may give the {axis}; name it '{axis}', '{axis} from' "
                f"or '{axis} to' if it does, and else remove it"
            )
    mark = decimal_mark(
        cell for _, row in rows for name, cell in row.items() if _axis(name) not in (None, "time")
    )
    regions, zone = [], placement.zone
    for line, row in rows:
        try:
            if not (job := row.get("job") or placement.job):
                raise InputError("it names no job; add a job column, or give --job")
            if not row["label"]:
                raise InputError("it has no label; name the defect, write inspected, or remove it")
            label = class_name(row["label"])
            bounds = _bounds(row, label, placement, mark, zone, span_of(job))
        except InputError as error:
            raise InputError(f"{table}, line {line}: {error}") from error
        regions.append(InspectedRegion(line, job, label, bounds))
    return regions, [name for name in ignored if name not in ("job", "label")]


def _column(name: str) -> str:
    """One spelling for 'X min [mm]', 'from_x_mm' and 'x_from', which is 'x from'."""
    words = re.findall(r"[^\W_]+", name)
    ends = [_ENDS[word] for word in words if word in _ENDS]
    rest = "_".join(word for word in words if word not in _ENDS and word != "mm")
    if rest in _AXES and len(ends) < 2:
        return " ".join([rest, *ends])
    return "label" if name in _LABEL_COLUMNS else "_".join(words)


def _axis(column: str) -> str | None:
    axis = column.partition(" ")[0]
    return axis if axis in _AXES else None


def _bounds(
    row: dict[str, str],
    label: str,
    placement: Placement,
    mark: str | None,
    zone: tzinfo | None,
    span_us: tuple[int, int],
) -> dict[str, tuple[float, float]]:
    bounds = {}
    for axis in _AXES:
        cells = {end: row.get(f"{axis} {end}".strip(), "") for end in ("", "from", "to")}
        if axis in _NUMBERED and (dashed := re.fullmatch(r"(\d+) *- *(\d+)", cells[""])):
            cells.update({"from": dashed[1], "to": dashed[2]})
        if bool(cells["from"]) != bool(cells["to"]):
            raise InputError(f"it gives only one end of {axis}; give both, or a single value")
        given = [cells["from"], cells["to"]] if cells["from"] else [cells[""]]
        if not given[0]:
            continue
        read = partial(_value, axis, placement=placement, mark=mark, zone=zone, span_us=span_us)
        low, high = min(values := list(map(read, given))), max(values)
        slack = placement.tolerance_mm if axis in POSITIONS else placement.tolerance_s * 1e6
        # A region that was declared inspected does not grow, unless it is a mere plane or point.
        if axis in _NUMBERED or (label == GOOD and low < high):
            slack = 1e-6
        bounds[axis.removesuffix("_s")] = low - slack, high + slack
    return bounds


def _value(
    axis: str,
    cell: str,
    placement: Placement,
    mark: str | None,
    zone: tzinfo | None,
    span_us: tuple[int, int],
) -> float:
    try:
        if axis == "time":
            return moment_us(cell, zone, span_us)
        value = number(cell.removesuffix("mm") if axis in POSITIONS else cell, mark)
        if axis in _NUMBERED and not value.is_integer():
            raise ValueError("give a whole number")
    except ValueError as error:
        raise InputError(f"{axis} is {cell[:40]!r}: {error}") from error
    if axis in POSITIONS:
        return value + placement.offset_mm[POSITIONS.index(axis)]
    return span_us[0] + value * 1e6 if axis == "time_s" else value
