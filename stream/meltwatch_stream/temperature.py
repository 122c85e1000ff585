"""How pixel values map to °C."""

from collections.abc import Sequence
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Calibration: TypeAlias = Literal["celsius", "kelvin"] | Sequence[Sequence[float]]

_NAMED = {"celsius": ((0, 0), (1, 1)), "kelvin": ((273.15, 0), (274.15, 1))}
_FAR = 1e6


class TemperatureScale:
    """Straight lines between points of (pixel value, °C); the outermost lines go on."""

    def __init__(self, calibration: Calibration) -> None:
        points = np.array(_NAMED[calibration] if isinstance(calibration, str) else calibration)
        below = points[0] - _FAR * (points[1] - points[0])
        above = points[-1] + _FAR * (points[-1] - points[-2])
        self._values, self._degrees = np.vstack([below, points, above]).T.astype(float)
        self.is_straight = len(points) == 2

    @classmethod
    def of(cls, calibration: Calibration | None) -> Self:
        """Without a calibration, pixel values stay as they are."""
        return cls(calibration or "celsius")

    def celsius(self, values: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(np.interp(np.asarray(values), self._values, self._degrees))

    def value_at(self, celsius: float) -> float:
        return float(np.interp(celsius, self._degrees, self._values))
