"""The `meltwatch` command as `child_command` starts it: interrupted when its parent goes."""

import json
import os
import signal
import sys
import threading

from meltwatch.cli import main
from meltwatch_models.errors import code_of


def _interrupt_when_orphaned() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the parent closes the pipe, or dies
    signal.raise_signal(signal.SIGINT)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_interrupt_when_orphaned, daemon=True).start()
    try:
        main()
    except SystemExit as end:
        if end.__cause__ and "--json" in sys.argv:  # the parent reads this, not the log
            print(json.dumps({"error": str(end.__cause__), "code": code_of(end.__cause__)}))
        raise
