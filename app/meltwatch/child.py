"""The `meltwatch` command as `child_command` starts it: interrupted when its parent goes."""

import os
import signal
import sys
import threading

from meltwatch.cli import main


def _interrupt_when_orphaned() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the parent closes the pipe, or dies
    signal.raise_signal(signal.SIGINT)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_interrupt_when_orphaned, daemon=True).start()
    main()
