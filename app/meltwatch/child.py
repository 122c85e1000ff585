"""The `meltwatch` command as `child_command` starts it: interrupted when its parent goes."""

import json
import os
import signal
import sys
import threading

from meltwatch.cli import main
from meltwatch_models.errors import code_of


def _take_parents_pipe() -> int:
    """Move the pipe off standard input, and return its new descriptor.

    On Windows, NumPy's and SciPy's libraries look at standard input as they load, and would wait
    for ever behind a thread that is reading it.
    """
    pipe, nothing = os.dup(0), os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    return pipe


def _interrupt_when_orphaned(pipe: int) -> None:
    os.read(pipe, 1)  # returns when the parent closes the pipe, or dies
    signal.raise_signal(signal.SIGINT)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(
        target=_interrupt_when_orphaned, args=[_take_parents_pipe()], daemon=True
    ).start()
    try:
        main()
    except SystemExit as end:
        if end.__cause__ and "--json" in sys.argv:  # the parent reads this, not the log
            print(json.dumps({"error": str(end.__cause__), "code": code_of(end.__cause__)}))
        raise
