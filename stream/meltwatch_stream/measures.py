"""Named measures: the numbers of a frame that can have a band, a trend and a summary by layer.

A pool measure is named as its field in the `frame` message, and a signal `signals.NAME`.
"""

from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meltwatch_models.errors import InputError
from meltwatch_stream.messages import FrameMessage, Pool

SIGNAL = "signals."


class Quantity(NamedTuple):
    title: str
    unit: str
    """`{size}` stands for mm or px, and `{heat}` for °C or counts."""
    size_power: int = 0
    needs_celsius: bool = False


POOL_MEASURES = {
    "width": Quantity("Pool width", "{size}", 1),
    "length": Quantity("Pool length", "{size}", 1),
    "area": Quantity("Pool area", "{size}²", 2),
    "peak": Quantity("Peak temperature", "{heat}"),
    "mean": Quantity("Mean temperature", "{heat}"),
    "melt_width": Quantity("Molten width", "{size}", 1, True),
    "melt_length": Quantity("Molten length", "{size}", 1, True),
    "gradient": Quantity("Gradient behind the pool", "°C/{size}", -1, True),
    "cooling_rate": Quantity("Cooling rate", "°C/s", 0, True),
    "saturated": Quantity("Saturated share", ""),
    "spatter": Quantity("Spatter count", ""),
}
_units = attrgetter("unit", "celsius")


class Series(NamedTuple):
    """The values of one measure in one unit, in the order of the frames that have it."""

    name: str
    unit: str
    values: NDArray[np.float64]


def checked(name: str) -> str:
    if name in POOL_MEASURES or (name.startswith(SIGNAL) and name != SIGNAL):
        return name
    guess = "".join(f"did you mean {each}? " for each in get_close_matches(name, POOL_MEASURES, 1))
    raise InputError(
        f"{name!r} is not a measure; {guess}There are {', '.join(POOL_MEASURES)} and signals.NAME"
    )


def title_of(name: str) -> str:
    known = POOL_MEASURES.get(name)
    return known.title if known else f"Signal {name.removeprefix(SIGNAL)}"


def unit_of(name: str, size_unit: str, celsius: bool) -> str:
    """Signals have no unit that meltwatch knows of."""
    known = POOL_MEASURES.get(name)
    return known.unit.format(size=size_unit, heat="°C" if celsius else "counts") if known else ""


def in_order(name: str) -> tuple[int, str]:
    """The key that sorts the pool's measures first, as they are listed above."""
    return [*POOL_MEASURES, name].index(name), name


def reader(name: str) -> Callable[[FrameMessage], float | None]:
    """Gives a frame's value. A frame with the laser off has none."""
    if name in POOL_MEASURES:
        field = attrgetter(name)
        return lambda frame: None if frame.pool is None else field(frame.pool)
    signal = name.removeprefix(SIGNAL)
    return lambda frame: _signals(frame).get(signal)


def is_said_off(frame: FrameMessage) -> bool:
    """Whether the cell says that the laser is off, whatever still glows in the picture."""
    return frame.context is not None and frame.context.laser_on is False and not frame.context.stale


def series_of(frames: Sequence[FrameMessage]) -> Iterator[Series]:
    """Every measure that any of `frames` has."""
    pools: list[Pool] = list(filter(None, map(attrgetter("pool"), frames)))
    # Units change only with the settings, which never come back.
    if pools and frames[0].settings == frames[-1].settings:
        yield from _pool_series(pools)
    else:
        for units in dict.fromkeys(map(_units, pools)):
            yield from _pool_series([pool for pool in pools if _units(pool) == units])
    if any(map(attrgetter("signals"), filter(None, map(attrgetter("context"), frames)))):
        signals = [each for each in map(_signals, frames) if each]
        for name in sorted(set().union(*signals)):
            values = [each[name] for each in signals if name in each]
            yield Series(SIGNAL + name, "", np.array(values, float))


def _pool_series(pools: list[Pool]) -> Iterator[Series]:
    size_unit, celsius = _units(pools[0])
    for name, quantity in POOL_MEASURES.items():
        if celsius or not quantity.needs_celsius:
            values = np.fromiter(map(attrgetter(name), pools), float, len(pools))  # None is NaN
            if len(values := values[values == values]):
                yield Series(name, unit_of(name, size_unit, celsius), values)


def _signals(frame: FrameMessage) -> dict[str, float]:
    return (frame.verdict != "idle" and frame.context and frame.context.signals) or {}
