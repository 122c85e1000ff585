"""What is usual for a recording's pool and signals, and how far a frame lies from that."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec.structs import asdict
from numpy.typing import NDArray

from meltwatch_stream.messages import FrameMessage, Pool

PICTURE = "picture"
_SIGNAL = "signal "
_PLACE = ("x", "y")
MEASURES = tuple(name for name in Pool.__struct_fields__ if name not in _PLACE)

_MOST_FRAMES = 20_000
_FEWEST_FRAMES = 10
_LEAST_SHARE = 0.02
"""However steady a measure is, a change by this share of it is not odd."""
_LEAST_PICTURE_SPREAD = 0.15
_POOL_TOLD_FROM, _SIGNAL_TOLD_FROM, _MOST_TOLD = 2.0, 3.0, 3
_WORDS = {
    "area": ("smaller", "larger"),
    "length": ("shorter", "longer"),
    "width": ("narrower", "wider"),
}


def readings(message: FrameMessage) -> dict[str, float]:
    """The picture's novelty, whatever the judge measured of the pool, and the signals."""
    found = dict(message.context.signals or {}) if message.context else {}
    found = {_SIGNAL + name: value for name, value in found.items()}
    if message.novelty is not None:
        found[PICTURE] = math.log(message.novelty + 1e-3)
    if message.pool is not None:
        measured = asdict(message.pool).items()
        found |= {n: v for n, v in measured if n in MEASURES and type(v) in (int, float)}
    return found


@dataclass(frozen=True)
class Usual:
    """Each reading's median over the good frames, and its spread below and above that."""

    middles: Mapping[str, float]
    spreads: Mapping[str, tuple[float, float]]

    @classmethod
    def of(cls, messages: Iterable[FrameMessage], frames: int) -> Self:
        values: dict[str, list[float]] = {}
        step = 1 + frames // _MOST_FRAMES
        for message in messages:
            if message.verdict == "ok" and message.seq % step == 0:
                for name, value in readings(message).items():
                    values.setdefault(name, []).append(value)
        middles, spreads = {}, {}
        for name, each in values.items():
            if len(each) >= _FEWEST_FRAMES:
                low, middle, high = np.quantile(each, [0.05, 0.5, 0.95]).tolist()
                least = _LEAST_SHARE * abs(middle) or 1.0
                least = _LEAST_PICTURE_SPREAD if name == PICTURE else least
                middles[name] = middle
                spreads[name] = (
                    max((middle - low) / 1.645, least),
                    max((high - middle) / 1.645, least),
                )
        return cls(middles, spreads)

    @property
    def pool(self) -> dict[str, float]:
        return {name: self.middles[name] for name in MEASURES if name in self.middles}

    def strengths(self, messages: Sequence[FrameMessage]) -> NDArray[np.float64]:
        """How odd each frame is by its picture and its oddest measure; NaN without either."""
        novelty = np.array([each.novelty for each in messages], float)
        picture = self._spreads_off(PICTURE, np.log(novelty + 1e-3)).clip(0)
        oddest = np.full(len(messages), np.nan)
        for name in self.pool:
            values = np.array([getattr(each.pool, name, None) for each in messages], float)
            oddest = np.fmax(oddest, np.abs(self._spreads_off(name, values)))
        both = np.hypot(picture, oddest)
        return np.asarray(np.where(np.isnan(both), np.fmax(picture, oddest), both))

    def describe(self, means: Mapping[str, float]) -> list[str]:
        """As in: pool 40% larger than usual. The plainest differences come first."""
        off = {
            name: abs(float(self._spreads_off(name, np.array(value))))
            for name, value in means.items()
            if name in self.middles and name != PICTURE
        }
        told = sorted(off, key=lambda name: -off[name])
        pool = [n for n in told if n in MEASURES and off[n] >= _POOL_TOLD_FROM][:_MOST_TOLD]
        signals = [n for n in told if n not in MEASURES and off[n] >= _SIGNAL_TOLD_FROM][
            :_MOST_TOLD
        ]
        changes = [changed_by(name, means[name], self.middles[name]) for name in pool]
        return ([f"pool {listed(changes)} than usual"] if pool else []) + [
            f"{name.removeprefix(_SIGNAL)} {means[name]:.4g}, usually {self.middles[name]:.4g}"
            for name in signals
        ]

    def _spreads_off(self, name: str, values: NDArray[np.float64]) -> NDArray[np.float64]:
        if name not in self.middles:
            return np.full(values.shape, np.nan)
        difference = values - self.middles[name]
        return np.asarray(difference / np.where(difference < 0, *self.spreads[name]))


def changed_by(name: str, value: float, usual: float) -> str:
    """How one of the pool's measures differs, as in: 40% larger."""
    less, more = _WORDS.get(name) or (f"{side} in {name}" for side in ("lower", "higher"))
    amount = f"{abs(value / usual - 1):.0%}" if usual > 0 else f"{abs(value - usual):.3g}"
    return f"{amount} {more if value > usual else less}"


def listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
