"""The simulated cell as an endless reader."""

from collections.abc import Mapping

from meltwatch_models.frames import Frame
from meltwatch_stream.simulator import SimSettings, SimulatedCell
from meltwatch_stream.sources.reader import FrameReader

_CONTEXT_PER_S = 50


class SimulatedReader(FrameReader):
    """Its context arrives as a PLC's would: at a fixed rate, and whenever the laser switches."""

    def __init__(self, settings: SimSettings) -> None:
        self.cell = SimulatedCell(settings)
        self.capture = self.cell.capture
        self.fps = settings.fps
        self.full_scale = self.cell.full_scale
        self._every = max(1, round(settings.fps / _CONTEXT_PER_S))
        self._laser_on = False

    def frame(self, index: int) -> Frame:
        return self.cell.frame(index)

    def name(self, index: int) -> tuple[str, int]:
        return "sim", index

    def context(self, indices: range) -> Mapping[int, Mapping[str, object]]:
        messages = {}
        for index in indices:
            laser_on = self.cell.truth(index).laser_on
            if index % self._every == 0 or laser_on != self._laser_on:
                messages[index] = self.cell.context(index)
            self._laser_on = laser_on
        return messages
