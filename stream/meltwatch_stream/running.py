"""Starting a monitor from its settings."""

import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from meltwatch_models.errors import InputError
from meltwatch_stream.monitor.cell import Cell
from meltwatch_stream.monitor.loop import Monitor
from meltwatch_stream.monitor.recipe_loader import RecipeLoader
from meltwatch_stream.monitor.status import Reporter
from meltwatch_stream.mqtt.embedded import embedded_broker
from meltwatch_stream.outputs.metrics import serve_metrics
from meltwatch_stream.settings import Settings
from meltwatch_stream.store import runs
from meltwatch_stream.store.folder import DataFolder


@contextmanager
def open_monitor(settings: Settings) -> Iterator[Monitor]:
    """Open the model, data folder, source and broker; close them when the block ends.

    >>> with open_monitor(load_settings(source="sim")) as monitor:  # doctest: +SKIP
    ...     monitor.run()
    """
    run = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(2)}"
    with ExitStack() as stack:
        # Thread pools only add spinning and jitter to work this small.
        stack.enter_context(threadpool_limits(1))
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        # The loop gives up the GIL in every library call, and by default waits 5 ms to get it back.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(0.00005)
        # glibc hands a batch's arrays back to the system, and then faults them in again for the
        # next batch, until it has seen a larger block freed.
        np.empty(8 * 2**20, np.uint8)
        loader = RecipeLoader(settings)
        folder = DataFolder(settings.folder, create=True)
        stack.enter_context(folder.monitoring())
        with folder.reading() as db:
            if not settings.is_camera and runs.had_camera(db):
                raise InputError(
                    f"{folder.path} belongs to a camera, whose job and model a replay would "
                    "change; give the replay a folder of its own with --data-dir"
                )
        broker = settings.broker or stack.enter_context(embedded_broker())
        cell = Cell(settings, run, broker, loader, folder, stack)
        reporter = Reporter(cell)
        metrics_url = stack.enter_context(serve_metrics(settings.metrics, settings.cell, reporter))
        yield Monitor(cell, reporter, metrics_url)
