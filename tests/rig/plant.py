"""Equipment that keeps sending, and a monitor in the test's own process."""

import threading
from contextlib import contextmanager

from meltwatch_stream.running import open_monitor


@contextmanager
def in_thread(run, stop):
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop()
        thread.join()


def repeating(step):
    stopped = threading.Event()

    def run():
        while not stopped.wait(0.05):
            step()

    return in_thread(run, stopped.set)


@contextmanager
def monitor_thread(settings):
    with open_monitor(settings) as monitor, in_thread(monitor.run, monitor.stop):
        yield monitor
