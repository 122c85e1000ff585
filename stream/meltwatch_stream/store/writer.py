"""The monitor's writes to the data folder, kept off its thread."""

import logging
import threading
from collections import Counter, deque
from collections.abc import Callable

from meltwatch_stream.store.folder import DataFolder, Db

MAX_WAITING = 100_000
_RETRY_S = 1.0
_CLOSE_S = 10.0
log = logging.getLogger("meltwatch")


class StoreWriter:
    """Writes in order. While the disk fails, writes wait, up to a bound, and are tried again."""

    def __init__(self, folder: DataFolder) -> None:
        self.problem: str | None = None
        self.dropped = Counter({"alarms": 0, "events": 0})
        """Writes refused because `MAX_WAITING` were waiting, and those `unwritten`."""
        self.unwritten: Counter[str] = Counter()
        self._folder = folder
        self._waiting: deque[tuple[Callable[[Db], object], str]] = deque()
        self._submitted = self._written = 0
        self._progress = threading.Condition()
        self._wake, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._work, name="meltwatch-writer", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def submit(self, write: Callable[[Db], object], kind: str = "events") -> None:
        if len(self._waiting) >= MAX_WAITING:
            self.dropped[kind] += 1
            return
        self._waiting.append((write, kind))
        self._submitted += 1
        self._wake.set()

    def catch_up(self, timeout_s: float = 2) -> None:
        """Wait until what was submitted so far is committed."""
        with self._progress:
            wanted = self._submitted
            self._progress.wait_for(lambda: self._written >= wanted, timeout_s)

    def flush(self) -> None:
        """At the monitor's end: wait for what was submitted, and count what the disk refuses."""
        self.catch_up(2 * _RETRY_S if self.problem else _CLOSE_S)
        self.unwritten = Counter(kind for _, kind in self._waiting.copy())
        self.dropped.update(self.unwritten)

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        self._thread.join(0 if self.unwritten else _CLOSE_S)

    def _work(self) -> None:
        while self._waiting or not self._closing.is_set():
            self._wake.wait(_RETRY_S)
            self._wake.clear()
            if not self._waiting:
                continue
            writes = [self._waiting[index] for index in range(min(len(self._waiting), 1000))]
            try:
                with self._folder.writing() as db:
                    for write, _ in writes:
                        write(db)
            except Exception as error:  # shown in `status`; a dead thread would be silent
                if self.problem is None:
                    log.error("%s", error)
                self.problem = str(error)
                if self._closing.wait(_RETRY_S):
                    return
            else:
                self.problem = None
                for _ in writes:
                    self._waiting.popleft()
                with self._progress:
                    self._written += len(writes)
                    self._progress.notify_all()
            if self._waiting or self._closing.is_set():
                self._wake.set()
