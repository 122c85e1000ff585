"""A GenTL producer that replays given frames through harvesters, with faults on demand."""

from tests.producer.camera import ReplayCamera

__all__ = ["ReplayCamera"]
