"""Running as a service: stopping on a signal, and systemd's readiness and watchdog."""

import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_LOOK_S = 0.5


def stop_on_signals(stop: Callable[[], None]) -> None:
    for name in ("SIGINT", "SIGTERM", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: stop())


@contextmanager
def watchdog(pulse: Callable[[], tuple[object, str]]) -> Iterator[None]:
    """Tell systemd that we are ready, then that we are alive each time `pulse()` has changed.

    `pulse` gives a value that only the working loop renews, so that a hung loop falls silent, and
    a line for `systemctl status`. Without systemd this does nothing.
    """
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        yield
        return
    ending = threading.Event()

    def tell(message: str) -> None:
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
            notices.settimeout(_LOOK_S)
            abstract = address.startswith("@")
            notices.sendto(
                message.encode(errors="replace"), "\0" + address[1:] if abstract else address
            )

    def feed() -> None:
        last = None
        while not ending.wait(_LOOK_S):
            beat, line = pulse()
            if beat != last:
                tell(f"WATCHDOG=1\nSTATUS={' '.join(line.split())}")
            last = beat

    tell("READY=1")
    feeder = threading.Thread(target=feed, name="meltwatch-watchdog", daemon=True)
    feeder.start()
    try:
        yield
    finally:
        ending.set()
        feeder.join(2 * _LOOK_S)
        tell("STOPPING=1")
