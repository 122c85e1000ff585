"""How the camera's view changes while the process does not: slow wander, and a bump."""

import numpy as np

from meltwatch_stream.simulator.chance import Series, Wobble
from meltwatch_stream.simulator.settings import SimSettings

VIEW_MM = 8.0
"""What the frame's shorter side shows."""
WANDER_HZ = 0.03
WANDER_MM = 0.005 * VIEW_MM
WANDER_GAIN = 0.015


class CameraView:
    def __init__(self, settings: SimSettings, rng: np.random.Generator) -> None:
        self._settings = settings
        self._wander = Wobble(rng, [WANDER_HZ] * 3)

    def at(self, t_s: Series) -> tuple[Series, Series]:
        """The picture's shift in mm, as (x, y) × time, and the factor on its brightness."""
        wander = self._settings.wander * self._wander(t_s).astype(np.float64)
        bump = np.outer(self._settings.bump, t_s >= self._settings.bump_at_s)
        # In whole micrometres, many frames in a row share a shift and what is worked out from it.
        shift_mm = np.round(WANDER_MM * wander[:2] + VIEW_MM * bump, 3)
        return shift_mm, 1 + WANDER_GAIN * wander[2]
