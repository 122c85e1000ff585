"""Learning each measure's band from a job that went well."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from meltwatch_models.errors import InputError
from meltwatch_stream import measures
from meltwatch_stream.bands import Band, Units, converted
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.store import job_totals, verdicts
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.queries import history

FEWEST_FRAMES = 30
_MOST_FRAMES, _PIECE_FRAMES = 200_000, 2_000
_TAIL, _MARGIN, _LEAST_MARGIN = 0.01, 0.25, 0.02
_STEPS = {"spatter": 1.0, "saturated": 0.02}
"""A reference may show none of these at all, which leaves no spread to go by."""


def band_around(name: str, values: NDArray[np.float64], held: Sequence[float] = ()) -> Band:
    """The middle 98% of `values` and all of `held`, with a margin of a quarter on each side."""
    low, middle, high = np.quantile(values, [_TAIL, 0.5, 1 - _TAIL]).tolist()
    low, high = min([low, *held]), max([high, *held])
    margin = max(_MARGIN * (high - low), _LEAST_MARGIN * abs(middle), _STEPS.get(name, 1e-9))
    low = max(low - margin, 0) if name in measures.POOL_MEASURES and low >= 0 else low - margin
    return Band(float(f"{low:.4g}"), float(f"{high + margin:.4g}"))


def learn_bands(db: Db, job: str, units: Units, names: Collection[str] = ()) -> dict[str, Band]:
    """A band, in `units`, for each of `names` or else every measure that most of the job has."""
    if archive := job_totals.job(db, job).archive:
        raise InputError(f"job {job}'s verdicts are in {archive}; restore it first")
    used = history.settings_in(db, job)
    pool = used[-1].values.get("pool", {}) if used else {}
    # One band needs one calibration, so frames from before a change of it are left out.
    used = [each for each in used if _units(each.values.get("pool", {})) == _units(pool)]
    hold_us, lit = 1e6 * pool.get("hold_s", 0.3), 0
    values: dict[str, list[NDArray[np.float64]]] = defaultdict(list)
    for piece in _pieces(db, job, used):
        for _, group in groupby(piece, lambda frame: frame.t_us // hold_us):
            lit += len(frames := list(group))
            for series in measures.series_of(frames):
                values[series.name].append(series.values)
    bands = {}
    for name in sorted(names or values, key=measures.in_order):
        count = sum(map(len, values[measures.checked(name)]))
        if count < max(FEWEST_FRAMES, lit / 2):
            if names:
                raise InputError(f"only {count} of job {job}'s {lit} good frames have {name}")
            continue
        # What the good job kept up for as long as an alarm takes must not raise one.
        held = [float(np.median(each)) for each in values[name] if len(each) > 2]
        band, then = band_around(name, np.concatenate(values[name]), held), _units(pool)
        bands[name] = converted(name, Band(band.low, band.high, then.of(name), job), then, units)
    if not bands:
        raise InputError(
            f"job {job} has too little to learn from: a measure needs {FEWEST_FRAMES} frames, "
            f"and half of the job's {lit} good ones"
        )
    return bands


def _units(pool: dict[str, object]) -> Units:
    return Units._make(map(pool.get, Units._fields))


def _pieces(db: Db, job: str, used: list[history.Used]) -> Iterator[list[FrameMessage]]:
    """The lit frames that were not flagged. A long job is sampled evenly."""
    total = sum(each.last_seq + 1 - each.first_seq for each in used)
    step = max(_PIECE_FRAMES, _PIECE_FRAMES * total // _MOST_FRAMES)
    for each in used:
        for first in range(each.first_seq, each.last_seq + 1, step):
            last = min(first + _PIECE_FRAMES - 1, each.last_seq)
            yield [
                frame
                for frame in verdicts.read(db, each.run, first, last)
                if frame.verdict in ("ok", "unknown") and frame.context and frame.context.job == job
            ]
