"""A seeded wire-LMD cell with ground truth. Its frames support no claim about real accuracy."""

from meltwatch_stream.simulator.cell import SimulatedCell, Truth
from meltwatch_stream.simulator.dataset import write_dataset
from meltwatch_stream.simulator.episodes import Episode
from meltwatch_stream.simulator.settings import SimSettings

__all__ = ["Episode", "SimSettings", "SimulatedCell", "Truth", "write_dataset"]
