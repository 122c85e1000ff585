"""Noticing another monitor that publishes under this cell's name."""

import logging
import math
import time

import msgspec

from meltwatch_stream.messages import SILENT_S

log = logging.getLogger("meltwatch")


class _Sender(msgspec.Struct):
    """What every version's `status` says."""

    run: str
    state: str


class Namesakes:
    """Hears every live `status` on the cell's topic, and tells this run's from those of others."""

    def __init__(self, root: str, run: str) -> None:
        self._root, self._run = root, run
        self._other = ""
        self._heard_s = -math.inf

    @property
    def fault(self) -> str | None:
        if time.monotonic() - self._heard_s > SILENT_S:
            return None
        return (
            f"two monitors publish on {self._root}#, so a verdict there may be another camera's; "
            "give each cell its own name with `cell` or --cell"
        )

    def hear(self, status: bytes) -> bool:
        """Whether this `status` is our own."""
        try:
            sender = msgspec.json.decode(status, type=_Sender)
        except (msgspec.MsgspecError, ValueError, RecursionError):
            return False
        if sender.run == self._run:
            return True
        if sender.state != "offline":
            known = self.fault
            self._other, self._heard_s = sender.run, time.monotonic()
            if not known:
                log.warning("%s (the other is run %.40s)", self.fault, sender.run)
        elif sender.run == self._other:
            self._heard_s = -math.inf
        return False
