"""What is usual for a recording's pool and signals, and how far a frame lies from that."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from meltwatch_stream.measures import POOL_MEASURES, SIGNAL, series_of
from meltwatch_stream.messages import FrameMessage

_PICTURE = "picture"
_MOST_FRAMES, _FEWEST_FRAMES = 20_000, 10
_LEAST_SHARE = 0.02
"""However steady a measure is, its spread is taken to be this share of it at least."""
_LEAST_SPREADS = {_PICTURE: 0.15, "saturated": 0.1, "spatter": 2.0}
_OUTER_SPREADS = 1.645
"""From the median to the 5th or 95th percentile."""
_POOL_TOLD_FROM, _SIGNAL_TOLD_FROM, _MOST_TOLD = 2.0, 3.0, 3
_WORDS = {
    "area": ("smaller", "larger"),
    "length": ("shorter", "longer"),
    "width": ("narrower", "wider"),
    "peak": ("dimmer", "brighter"),
    "mean": ("dimmer", "brighter"),
}
_HEAT = ("peak", "mean")


@dataclass(frozen=True)
class Usual:
    """Each measure's median over the good frames, and its spread below and above that."""

    middles: Mapping[str, float]
    spreads: Mapping[str, tuple[float, float]]

    @classmethod
    def of(cls, batches: Iterable[Sequence[FrameMessage]], frames: int) -> Self:
        values: dict[str, list[float]] = {}
        step = 1 + frames // _MOST_FRAMES
        for batch in batches:
            good = [each for each in batch if each.verdict == "ok" and each.seq % step == 0]
            novelties = (each.novelty for each in good if each.novelty is not None)
            values.setdefault(_PICTURE, []).extend(math.log(each + 1e-3) for each in novelties)
            for name, _, series in series_of(good):
                values.setdefault(name, []).extend(series.tolist())
        middles, spreads = {}, {}
        for name, each in values.items():
            if len(each) >= _FEWEST_FRAMES:
                low, middles[name], high = np.quantile(each, [0.05, 0.5, 0.95]).tolist()
                least = _LEAST_SPREADS.get(name) or _LEAST_SHARE * abs(middles[name]) or 1.0
                below, above = (abs(end - middles[name]) / _OUTER_SPREADS for end in (low, high))
                spreads[name] = max(below, least), max(above, least)
        return cls(middles, spreads)

    @property
    def pool(self) -> dict[str, float]:
        return {name: self.middles[name] for name in POOL_MEASURES if name in self.middles}

    def strengths(self, messages: Sequence[FrameMessage]) -> NDArray[np.float64]:
        """How odd each frame is by its picture and its oddest measure; NaN without either."""
        novelty = np.array([each.novelty for each in messages], float)
        picture = self._spreads_off(_PICTURE, np.log(novelty + 1e-3)).clip(0)
        oddest = np.full(len(messages), np.nan)
        for name in self.pool:
            values = np.array([getattr(each.pool, name, None) for each in messages], float)
            oddest = np.fmax(oddest, np.abs(self._spreads_off(name, values)))
        both = np.hypot(picture, oddest)
        return np.asarray(np.where(np.isnan(both), np.fmax(picture, oddest), both))

    def describe(self, frames: Sequence[FrameMessage]) -> tuple[str, list[str]]:
        """How the frames' pool differs, as in "40% larger and 200 °C hotter", and their signals."""
        found = {
            name: (float(np.median(values)), unit)
            for name, unit, values in series_of(frames)
            if name in self.middles
        }
        off = {n: abs(float(self._spreads_off(n, np.array(v)))) for n, (v, _) in found.items()}
        told = sorted(off, key=lambda name: -off[name])
        second_heat = [name for name in told if name in _HEAT][1:]
        pool = [
            changed_by(name, found[name][0], self.middles[name], found[name][1])
            for name in told
            if name in POOL_MEASURES and name not in second_heat and off[name] >= _POOL_TOLD_FROM
        ]
        signals = [
            f"{name.removeprefix(SIGNAL)} {found[name][0]:.4g}, usually {self.middles[name]:.4g}"
            for name in told
            if name.startswith(SIGNAL) and off[name] >= _SIGNAL_TOLD_FROM
        ]
        return listed(pool[:_MOST_TOLD]), signals[:_MOST_TOLD]

    def _spreads_off(self, name: str, values: NDArray[np.float64]) -> NDArray[np.float64]:
        if name not in self.middles:
            return np.full(values.shape, np.nan)
        difference = values - self.middles[name]
        return np.asarray(difference / np.where(difference < 0, *self.spreads[name]))


def changed_by(name: str, value: float, usual: float, unit: str = "") -> str:
    """How one of the pool's measures differs, as in: 40% larger."""
    is_more = value > usual
    if name in _HEAT and unit == "°C":
        return f"{abs(value - usual):.0f} °C {'hotter' if is_more else 'cooler'}"
    by_title = [f"{side} in {POOL_MEASURES[name].title.lower()}" for side in ("lower", "higher")]
    is_relative = usual > 0 and name not in _LEAST_SPREADS
    amount = f"{abs(value / usual - 1):.0%}" if is_relative else f"{abs(value - usual):.2g}"
    return f"{amount} {_WORDS.get(name, by_title)[is_more]}"


def listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
