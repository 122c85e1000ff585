"""`meltwatch demo`."""

import signal
from contextlib import suppress

from meltwatch.options import DurationFlag


def demo(duration: DurationFlag = None) -> None:
    """Monitor a simulated cell, and walk through the loop in the console."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        from meltwatch.demo import run_demo

        run_demo(duration)
