import os
import subprocess
import sys
import tempfile
from pathlib import Path

COMMAND = [sys.executable, "-m", "meltwatch"]


def meltwatch(*arguments, cwd=None, env=None, status=0):
    """Run a command to its end, as a user would, and check its exit status."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        cwd=cwd,
        env=os.environ | (env or {}),
        timeout=200,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


class Running:
    """A command in the background. Leaving the block kills it, and fails on a traceback."""

    def __init__(self, *arguments, cwd=None, env=None, command=COMMAND, quiet=False, **popen):
        self._quiet = quiet
        handle, name = tempfile.mkstemp(suffix=".log")
        self._log = Path(name)
        self.process = subprocess.Popen(
            [*command, *map(str, arguments)],
            stdout=handle,
            stderr=subprocess.STDOUT,
            cwd=cwd,
            env=os.environ | (env or {}),
            **popen,
        )
        os.close(handle)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        output = self.output
        self._log.unlink()
        if not self._quiet:
            print(output)
        assert "Traceback" not in output, output

    @property
    def output(self):
        return self._log.read_text("utf-8", "replace")

    def stop(self):
        """Send SIGTERM and return the exit status."""
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait(30)
