"""A seeded wire-LMD cell with ground truth. Its frames support no claim about real accuracy."""

from typing import TYPE_CHECKING

from meltwatch_stream import lazy
from meltwatch_stream.simulator.settings import SimSettings

__all__ = ["Episode", "SimSettings", "SimulatedCell", "Truth", "write_dataset"]

if TYPE_CHECKING:
    from meltwatch_stream.simulator.cell import SimulatedCell, Truth
    from meltwatch_stream.simulator.dataset import write_dataset
    from meltwatch_stream.simulator.episodes import Episode
else:
    __getattr__ = lazy.exports(
        __name__,
        {
            "Episode": "episodes",
            "SimulatedCell": "cell",
            "Truth": "cell",
            "write_dataset": "dataset",
        },
    )
