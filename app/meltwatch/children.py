"""Running a meltwatch command as a child process that cannot outlive its parent."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

_GOODBYE_S = 15


@contextmanager
def child_command(
    *arguments: object, log: Path, result: Path | None = None
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `meltwatch ARGUMENTS`, with its output in `log` and no MELTWATCH_ variable.

    Its standard output goes to `result` instead, if that is given.
    When the block ends, or this process dies, the child is interrupted as if by Ctrl-C.
    """
    command = [sys.executable, "-P", "-m", "meltwatch.child", *map(str, arguments)]
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("MELTWATCH_")
    }
    with (
        log.open("wb") as errors,
        result.open("wb") if result else nullcontext(errors) as output,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=errors, env=environment
        ) as child,
    ):
        try:
            yield child
        finally:
            try:
                with suppress(subprocess.TimeoutExpired):
                    child.communicate(timeout=_GOODBYE_S)
            finally:
                child.kill()


@contextmanager
def until_interrupted() -> Iterator[None]:
    """Leave the block quietly on Ctrl-C or SIGTERM, even if a shell started us deaf to Ctrl-C."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield
