"""Learning each measure's band from a job that went well."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

import numpy as np
from msgspec.structs import replace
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
_ENDS_S, _BRIEF_SHARE, _FAR_MARGIN = 1.0, 0.1, 0.5
_STEPS = {"spatter": 1.0, "saturated": 0.02}
"""A reference may show none of these at all, which leaves no spread to go by."""


def band_around(name: str, values: NDArray[np.float64], held: Sequence[float] = ()) -> Band:
    """The middle 98% of `values` and all of `held`, with a margin of a quarter on each side."""
    low, middle, high = np.quantile(values, [_TAIL, 0.5, 1 - _TAIL]).tolist()
    low, high = min([low, *held]), max([high, *held])
    margin = max(_MARGIN * (high - low), _LEAST_MARGIN * abs(middle), _STEPS.get(name, 1e-9))
    low = max(low - margin, 0) if name in measures.POOL_MEASURES and low >= 0 else low - margin
    return Band(float(f"{low:.4g}"), float(f"{high + margin:.4g}"))


def signal_band(stretches: Sequence[NDArray[np.float64]], hold_s: float, job: str) -> Band:
    """From a good job's values, in stretches of `hold_s`. Its first and last second are not usual.

    The far edges admit all that it showed briefly, such as a sensor's lag at each track's start.
    """
    if len(stretches) >= 4 * (ends := math.ceil(_ENDS_S / hold_s)):
        stretches = stretches[ends:-ends]
    band = band_around(measures.SIGNAL, np.concatenate(stretches), _held(stretches))
    lows = [np.quantile(each, _BRIEF_SHARE, method="lower") for each in stretches]
    highs = [np.quantile(each, 1 - _BRIEF_SHARE, method="higher") for each in stretches]
    margin = _FAR_MARGIN * (band.high - band.low)
    far = float(min(band.low, *lows)) - margin, float(max(band.high, *highs)) + margin
    return replace(band, job=job, far=far)


def is_counter(values: NDArray[np.float64]) -> bool:
    """One that only ever rises, as a clock does, would leave any band in a longer job."""
    return bool(values[-1] > values[0] and (np.diff(values) >= 0).all())


def _held(stretches: Sequence[NDArray[np.float64]]) -> list[float]:
    """What the good job kept up for as long as an alarm takes must not raise one."""
    return [float(np.median(each)) for each in stretches if len(each) > 2]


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
        if name.startswith(measures.SIGNAL):
            if names or not is_counter(np.concatenate(values[name])):
                bands[name] = signal_band(values[name], hold_us / 1e6, job)
            continue
        band = band_around(name, np.concatenate(values[name]), _held(values[name]))
        then = _units(pool)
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
                if frame.verdict in ("ok", "unknown")
                and frame.context
                and frame.context.job == job
                and not measures.is_said_off(frame)
            ]
