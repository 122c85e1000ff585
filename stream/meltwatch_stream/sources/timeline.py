"""A recording's own time, and what the tables beside it say of each frame."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from meltwatch_models.errors import InputError
from meltwatch_stream.messages import MAX_SIGNALS, Context
from meltwatch_stream.sources.frame_tables import Column, FrameTable, read_table, tables_beside
from meltwatch_stream.sources.stored import FileReader

ASSUMED_FPS = 100
"""For frames whose rate nothing states."""

_PAUSE_STEPS, _LEAST_PAUSE_US, _MOST_PAUSES = 2.5, 100_000, 10_000
_KINDS = {"layer": int, "track": int, "laser_on": bool}
_FIELDS = set(Context.__struct_fields__) - {"signals"}
_LARGEST = 1e9
_CLOCKS_AGREE_S = 2.0
_NOTHING = Context(stale=True)

log = logging.getLogger("meltwatch")


@dataclass(frozen=True)
class Timeline:
    t_us: NDArray[np.int64]
    """When each frame was taken, in Unix microseconds. It rises from frame to frame."""
    fps: float | None
    """None if nothing states it; the frames are then `ASSUMED_FPS` apart."""
    columns: dict[str, Column]
    """Context fields and signals, for each frame."""
    tables: tuple[Path, ...] = ()

    @classmethod
    def of(cls, reader: FileReader, fps: float | None = None) -> Self:
        """Times come from `fps`, else a table, else `capture.json`, else the file's timestamps."""
        tables = _read_tables(reader)
        rate = fps or reader.fps
        timing = None if fps else next((t for t in tables if _times_all(t, reader, rate)), None)
        if timing is not None:
            times_s = _of_each_frame(timing, reader.length)
            rate = float(f"{1 / np.median(np.diff(times_s)):.4g}")
        elif reader.times_s is not None and rate == reader.file_fps:
            times_s = reader.times_s
        else:
            times_s = np.arange(reader.length) / (rate or ASSUMED_FPS)
        since_s = times_s - times_s[0]
        if timing is not None and timing.is_dated:
            started_s = float(times_s[0])
        else:  # a file is last written when its recording ends
            started_s = reader.started_s or reader.files[-1].stat().st_mtime - since_s[-1]
            dated = [each.times_s for each in tables if each.is_dated and each.times_s is not None]
            if dated and not (reader.started_s and _covers(dated[0], started_s)):
                started_s = float(dated[0][0])
        columns: dict[str, Column] = {}
        for table in tables:
            if table.frames is not None:
                columns = table.by_frame(reader.length) | columns
            elif rate is None:
                log.warning("%s is left out: to join it by time, give the frame rate", table.path)
            elif table.times_s is not None:
                on_its_clock_s = _start_on_clock(table, timing, started_s, since_s[-1]) + since_s
                columns = table.by_time(on_its_clock_s) | columns
        offsets_us, order = (since_s * 1e6).round().astype(np.int64), np.arange(reader.length)
        t_us = np.maximum.accumulate(offsets_us - order) + order + round(max(started_s, 1) * 1e6)
        used = tuple(each.path for each in tables if each.columns or each is timing)
        return cls(t_us, rate, _within_limits(columns), used)

    @property
    def step_us(self) -> int:
        return max(1, round(1e6 / (self.fps or ASSUMED_FPS)))

    @property
    def span_us(self) -> tuple[int, int]:
        return int(self.t_us[0]), int(self.t_us[-1])

    def pauses_us(self) -> list[tuple[int, int]]:
        """The stretches of time in which frames are missing; of very many, the longest."""
        steps_us = np.diff(self.t_us)
        before = np.flatnonzero(steps_us > max(_PAUSE_STEPS * self.step_us, _LEAST_PAUSE_US))
        before = np.sort(before[np.argsort(-steps_us[before])[:_MOST_PAUSES]])
        return [(int(self.t_us[at]) + self.step_us, int(self.t_us[at + 1])) for at in before]

    def part(self, first: int, stop: int) -> Self:
        """Of these frames alone, which it then counts from 0."""
        columns = {name: values[first:stop] for name, values in self.columns.items()}
        return type(self)(self.t_us[first:stop], self.fps, columns, self.tables)

    def contexts(self, first: int, stop: int, beneath: Context | None) -> list[Context | None]:
        """The tables' values for these frames, laid over a context that holds for all of them."""
        if not self.columns:
            return [beneath] * (stop - first)
        rows = zip(*(each[first:stop].tolist() for each in self.columns.values()), strict=True)
        contexts: list[Context | None] = []
        last_row, context = None, beneath
        for row in rows:
            if row != last_row:
                last_row, context = row, self._context(row, beneath)
            contexts.append(context)
        return contexts

    def _context(self, row: tuple[float, ...], beneath: Context | None) -> Context | None:
        fields: dict[str, Any] = {}
        for name, value in zip(self.columns, row, strict=True):
            if value != value:
                continue
            if name in _FIELDS:
                fields[name] = _KINDS.get(name, float)(value)
            else:
                fields.setdefault("signals", {})[name] = value
        return replace(beneath or _NOTHING, stale=False, **fields) if fields else beneath


def _read_tables(reader: FileReader) -> list[FrameTable]:
    """A faulty table costs its values, not the recording."""
    tables = []
    for path, is_own in tables_beside(reader):
        try:
            if table := read_table(path, reader, is_own):
                tables.append(table)
        except InputError as error:
            log.warning("%s. The table is left out", error)
    return tables


def _times_all(table: FrameTable, reader: FileReader, rate: float | None) -> bool:
    """Whether a table gives every frame its time: by name, or for lack of a rate, row by row."""
    if table.times_s is None or len(table.times_s) != reader.length or reader.length < 2:
        return False
    if rate is not None if table.frames is None else len(set(table.frames)) < reader.length:
        return False
    steps_s = np.diff(_of_each_frame(table, reader.length))
    return bool((steps_s >= 0).all() and np.median(steps_s) > 0)


def _of_each_frame(table: FrameTable, length: int) -> Column:
    """A clock that starts anew, as for each layer, is taken to go on."""
    assert table.times_s is not None
    times_s = table.times_s[np.arange(length) if table.frames is None else table.frames.argsort()]
    steps_s = np.diff(times_s)
    if 0 < (steps_s < 0).sum() <= length / 10:
        steps_s[steps_s < 0] = np.median(steps_s)
    return np.asarray(times_s[0] + np.append(0, steps_s.cumsum()))


def _covers(times_s: Column, moment_s: float) -> bool:
    return bool(times_s[0] - _CLOCKS_AGREE_S <= moment_s <= times_s[-1])


def _start_on_clock(
    table: FrameTable, timing: FrameTable | None, started_s: float, duration_s: float
) -> float:
    """When the first frame was taken, on a log's clock. At worst, both began together."""
    assert table.times_s is not None
    if table.is_dated:
        starts_s = [started_s]
    else:
        starts_s = [] if timing is None or timing.times_s is None else [timing.times_s.min()]
        starts_s.append(0)
    for start_s in starts_s:
        if table.times_s[0] <= start_s + duration_s and start_s <= table.times_s[-1]:
            return start_s
    log.warning("%s has a clock of its own, so its first row is put at the first frame", table.path)
    return float(table.times_s[0])


def _within_limits(columns: dict[str, Column]) -> dict[str, Column]:
    """What a `context` message could carry."""
    signals = [name for name in columns if name not in _FIELDS]
    if left_out := signals[MAX_SIGNALS:]:
        log.warning("past %d signals, these are left out: %s", MAX_SIGNALS, ", ".join(left_out))
    return {
        name: np.where(np.abs(values) <= _LARGEST, values, np.nan)
        for name, values in columns.items()
        if name not in left_out
    }
