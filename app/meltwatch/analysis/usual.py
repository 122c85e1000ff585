"""What is usual for a recording's pool and signals, and how far a frame lies from that."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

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
_LASTING_S, _LASTING_FRAMES, _FEWEST_WINDOWS, _NEAR_SPREADS = 2.0, (21, 501), 4, 3
_LASTING_WEIGHT = 1.25
_POOL_TOLD_FROM, _SIGNAL_TOLD_FROM, _MOST_TOLD = 2.0, 3.0, 3
_WORDS = {
    "area": ("smaller", "larger"),
    "length": ("shorter", "longer"),
    "width": ("narrower", "wider"),
    "peak": ("dimmer", "brighter"),
    "mean": ("dimmer", "brighter"),
    "melt_width": ("narrower where molten", "wider where molten"),
    "melt_length": ("shorter where molten", "longer where molten"),
    "gradient": ("flatter in gradient", "steeper in gradient"),
    "cooling_rate": ("slower to cool", "faster to cool"),
}
_HEAT = ("peak", "mean")


@dataclass(frozen=True)
class Usual:
    """Each measure's median over the good frames, and its spread below and above that."""

    middles: Mapping[str, float]
    spreads: Mapping[str, tuple[float, float]]
    lasting_spreads: Mapping[str, float]
    """Those of the pool's running medians. A slight change that lasts stands out against these."""
    window: int

    @classmethod
    def of(
        cls, batches: Iterable[Sequence[FrameMessage]], frames: int, fps: float | None = None
    ) -> Self:
        """Given the frame rate, lasting changes are looked for too."""
        values: dict[str, list[float]] = {}
        running: dict[str, list[float]] = {}
        step = 1 + frames // _MOST_FRAMES
        window = _window(fps) if fps else 0
        for batch in batches:
            good = [each for each in batch if each.verdict == "ok"]
            sample = [each for each in good if each.seq % step == 0]
            novelties = (each.novelty for each in sample if each.novelty is not None)
            values.setdefault(_PICTURE, []).extend(math.log(each + 1e-3) for each in novelties)
            for name, _, series in series_of(sample):
                values.setdefault(name, []).extend(series.tolist())
            for name, _, series in series_of(good) if window else ():
                if name in POOL_MEASURES and len(series) >= window:
                    running.setdefault(name, []).extend(_running(series, window)[::step].tolist())
        middles, spreads, lasting = {}, {}, {}
        for name, each in values.items():
            if len(each) < _FEWEST_FRAMES:
                continue
            low, middle, high = np.quantile(each, [0.05, 0.5, 0.95]).tolist()
            least = _LEAST_SPREADS.get(name) or _LEAST_SHARE * abs(middle) or 1.0
            below, above = (abs(end - middle) / _OUTER_SPREADS for end in (low, high))
            middles[name], spreads[name] = middle, (max(below, least), max(above, least))
            if len(running.get(name, ())) * step >= _FEWEST_WINDOWS * window > 0:
                middles[name], spread = _tightest(np.array(running[name]))
                least *= 1 + POOL_MEASURES[name].size_power ** 2 / 2
                lasting[name] = max(spread, least) / _LASTING_WEIGHT
        return cls(middles, spreads, lasting, window)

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
            if name != "peak":  # one spark in front of the pool sets a frame's peak
                oddest = np.fmax(oddest, np.abs(self._spreads_off(name, values)))
            if name in self.lasting_spreads and (has := np.isfinite(values)).sum() >= self.window:
                change = _lasting(values[has] - self.middles[name], self.window)
                oddest[has] = np.fmax(oddest[has], change / self.lasting_spreads[name])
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
        for name in found.keys() & self.lasting_spreads if 2 * len(frames) > self.window else ():
            change = abs(found[name][0] - self.middles[name])
            off[name] = max(off[name], change / self.lasting_spreads[name])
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


class Brightness(NamedTuple):
    """Each lit frame's peak, which is there even where the pool cannot be measured."""

    shares: NDArray[np.float64]
    """By how much it lies above the usual peak."""
    strengths: NDArray[np.float64]
    """Of lasting changes only."""

    @classmethod
    def of(cls, peaks: NDArray[np.float32], fps: float) -> Self:
        window, lit = _window(fps), np.isfinite(peaks)
        shares, strengths = np.full((2, len(peaks)), np.nan)
        if lit.sum() >= _FEWEST_WINDOWS * window:
            middle, spread = _tightest(_running(peaks[lit].astype(float), window))
            if middle > 0:
                shares, spread = peaks.astype(float) / middle - 1, spread / middle
                lasting = _lasting(shares[lit], window)
                strengths[lit] = _LASTING_WEIGHT * lasting / max(spread, _LEAST_SHARE)
        return cls(shares, strengths)

    def describe(self, first: int, last: int) -> str:
        within = slice(first, last + 1)
        if not (told := self.strengths[within] >= _POOL_TOLD_FROM).any():
            return ""
        share = float(np.median(self.shares[within][told]))
        return f"the picture is {changed_by('peak', 1 + share, 1)} than usual"


def _window(fps: float) -> int:
    return int(np.clip(_LASTING_S * fps, *_LASTING_FRAMES)) | 1


def _running(values: NDArray[np.float64], window: int) -> NDArray[np.float64]:
    """The running median, which keeps a step where it is."""
    from scipy.ndimage import median_filter  # slow to import

    return np.asarray(median_filter(values, window, mode="mirror"))


def _lasting(changes: NDArray[np.float64], window: int) -> NDArray[np.float64]:
    """How much of each change holds for most of a window."""
    from scipy.ndimage import grey_opening

    return np.asarray(grey_opening(np.abs(_running(changes, window)), 2 * window // 3))


def _tightest(values: NDArray[np.float64]) -> tuple[float, float]:
    """The middle and spread of the majority, which odd stretches must not shift or widen."""
    ordered, half = np.sort(values), len(values) // 2
    start = int(np.argmin(ordered[half:] - ordered[: len(values) - half]))
    middle = float(ordered[start + half // 2])
    spread = 1.4826 * float(np.median(np.abs(values - middle)))
    near = values[np.abs(values - middle) <= _NEAR_SPREADS * spread]
    return float(np.median(near)), float(near.std())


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
