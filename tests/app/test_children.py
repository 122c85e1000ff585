import os
import signal
from pathlib import Path

from meltwatch.children import child_command
from tests.rig.waiting import until


def test_a_child_ends_with_its_parents_pipe_which_is_not_its_standard_input(tmp_path, broker):
    """A thread that reads standard input hangs NumPy's import on Windows."""
    with child_command("watch", "--broker", broker.url, log=tmp_path / "log") as child:
        standard_input = Path(f"/proc/{child.pid}/fd/0")
        until(lambda: standard_input.readlink() == Path(os.devnull), 20)
        assert child.poll() is None
    assert child.returncode in (0, 130, -signal.SIGINT)  # interrupted, and not killed
