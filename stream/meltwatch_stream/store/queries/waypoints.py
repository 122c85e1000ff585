"""Finding the frames of a job that were taken within a region."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray

from meltwatch_stream.store.folder import Db

_COLUMNS = ("run", "seq", "end", "lit", "kept", "layer", "track", "x", "y", "z", "time")


class Waypoints:
    """The frames whose place is known without decoding verdicts.

    These are each stretch's first frame and every kept frame. Each stands for the frames up to
    the next, which is at most a millimetre or a second away.
    """

    def __init__(self, db: Db, job: str) -> None:
        query = "SELECT DISTINCT run FROM stretches WHERE job = ? ORDER BY run"
        self._runs: list[str] = [run for (run,) in db.execute(query, (job,))]
        numbers = {run: number for number, run in enumerate(self._runs)}
        rows = db.execute(
            """SELECT run, first_seq, last_seq, ok + defect + unknown > 0, 0,
                      layer, track, x_mm, y_mm, z_mm, first_us FROM stretches WHERE job = ?1
               UNION ALL SELECT run, seq, seq, verdict != 'idle', 1,
                      layer, track, x_mm, y_mm, z_mm, t_us FROM frames WHERE job = ?1""",
            (job,),
        )
        table = np.fromiter(
            ((numbers[run], *rest) for run, *rest in rows if run in numbers),
            np.dtype((np.float64, len(_COLUMNS))),
        )
        table = table[np.lexsort((table[:, 4], table[:, 1], table[:, 0]))]
        self._at = at = dict(zip(_COLUMNS, np.ascontiguousarray(table.T), strict=True))
        for number in numbers.values():
            own = at["run"] == number
            following = np.r_[at["seq"][own][1:], np.inf]
            at["end"][own] = np.minimum(np.maximum.accumulate(at["end"][own]), following - 1)
        at["lit"][at["end"] < at["seq"]] = 0  # a stretch's first frame that was also kept
        self._sorted = cache(self._sort)

    def extent(self, axis: str) -> tuple[float, float] | None:
        """The lowest and highest value with the laser on, if the context gave this axis."""
        values = self._at[axis][(self._at["lit"] > 0) & ~np.isnan(self._at[axis])]
        return (float(values.min()), float(values.max())) if len(values) else None

    def within(
        self, bounds: Mapping[str, tuple[float, float]]
    ) -> tuple[list[tuple[str, int, int]], int]:
        """The (run, first, last) ranges with the laser on, and how many frames there are kept."""
        at = self._at
        slices = [self._between(axis, *bound) for axis, bound in bounds.items()]
        found = min(slices, key=len, default=np.arange(len(at["seq"])))
        for axis, (low, high) in {**bounds, "lit": (1, 1)}.items():
            found = found[(at[axis][found] >= low) & (at[axis][found] <= high)]
        if not len(found):
            return [], 0
        found = np.sort(found)
        run, first, last = (at[name][found].astype(np.int64) for name in ("run", "seq", "end"))
        starts = np.flatnonzero(np.r_[True, (run[1:] != run[:-1]) | (first[1:] > last[:-1] + 1)])
        ends = np.r_[starts[1:] - 1, len(found) - 1]
        ranges = zip(run[starts].tolist(), first[starts].tolist(), last[ends].tolist(), strict=True)
        return [(self._runs[n], a, b) for n, a, b in ranges], int(at["kept"][found].sum())

    def _between(self, axis: str, low: float, high: float) -> NDArray[np.intp]:
        order, values = self._sorted(axis)
        return order[np.searchsorted(values, low) : np.searchsorted(values, high, "right")]

    def _sort(self, axis: str) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        order = np.argsort(self._at[axis])
        return order, self._at[axis][order]
