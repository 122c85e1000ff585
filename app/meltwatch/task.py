"""Long work, such as retraining, as a child process that cannot stall or crash its parent."""

import json
import tempfile
import threading
import time
import uuid
from pathlib import Path
from typing import Any

from meltwatch.children import child_command
from meltwatch_models.errors import ErrorCode


class Task:
    """Runs `meltwatch ARGUMENTS --json`, and follows the steps that it reports."""

    def __init__(self, title: str, *arguments: object) -> None:
        self.title, self.id = title, uuid.uuid4().hex
        self.steps: list[str] = []
        self.elapsed_s = 0.0
        self.result: dict[str, Any] | None = None
        self.error: str | None = None
        self.error_code: ErrorCode | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, args=arguments, daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(30)

    def _run(self, *arguments: object) -> None:
        started_s = time.monotonic()
        try:
            with tempfile.TemporaryDirectory(prefix="meltwatch-task-") as scratch:
                log, result = Path(scratch, "log"), Path(scratch, "result")
                with child_command(*arguments, "--json", log=log, result=result) as child:
                    while not self._stopping.wait(0.2):
                        ended = child.poll() is not None
                        self.steps = log.read_text("utf-8", "replace").splitlines()
                        self.elapsed_s = time.monotonic() - started_s
                        if ended:
                            break
                if child.returncode == 0:
                    self.result = json.loads(result.read_bytes())
                elif self._stopping.is_set():
                    self.error = "it was stopped"
                else:
                    said = json.loads(result.read_bytes() or "{}")
                    crash = f"status {child.returncode} after: {''.join(self.steps[-1:])}"
                    self.error_code, self.error = said.get("code"), said.get("error", crash)
        except (OSError, ValueError) as error:
            self.error = str(error)
