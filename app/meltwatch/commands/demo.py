"""`meltwatch demo`."""

from meltwatch.children import until_interrupted
from meltwatch.options import DurationFlag


def demo(duration: DurationFlag = None) -> None:
    """Monitor a simulated cell, and walk through the loop in the console."""
    with until_interrupted():
        from meltwatch.demo import run_demo

        run_demo(duration)
