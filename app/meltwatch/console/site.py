"""What all pages share: the data folder, the cells on the broker, and the work under way."""

import threading
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from meltwatch.console.access import Access
from meltwatch.console.cells import Cells, ConsoleCell
from meltwatch.console.feed import Pictures, Shown, Trend
from meltwatch.console.headline import Headline, headline
from meltwatch.task import Task
from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_stream.messages import Alarm
from meltwatch_stream.mqtt.address import LOCAL_BROKER
from meltwatch_stream.settings import Settings
from meltwatch_stream.store import alarms, recordings
from meltwatch_stream.store.folder import DataFolder, get_state
from meltwatch_stream.store.queries import history

MAX_NOTICE = 1000
_LOOK_S = 0.5


class Site:
    def __init__(self, settings: Settings, notice: Path | None = None) -> None:
        self.settings, self.access = settings, Access(settings.console)
        self.folder = DataFolder(settings.folder)
        self.pictures, self.trend = Pictures(self.folder), Trend(self.folder)
        self.model = lru_cache(maxsize=4)(self.folder.registry.load)
        self.task: Task | None = None
        self._notice, self._starting = notice, threading.Lock()
        self._runs: set[str] = set()
        self._looked_s = 0.0
        self._is_monitored = lru_cache(1)(lambda _moment: self.folder.is_monitored)
        self._holds_only_recordings = lru_cache(1)(self._look_for_recordings)
        self.cells = Cells(self._broker, settings.mqtt, self._find_alarm)

    def close(self) -> None:
        if self.task:
            self.task.stop()
        self.cells.close()

    @property
    def cell(self) -> ConsoleCell:
        """The cell that writes to this folder, whatever it is called; else the one named."""
        heard, name = self.cells.by_name, self.settings.cell
        own = [cell for cell in heard.values() if self._writes_here(cell)]
        return max(
            own, key=lambda cell: cell.is_alive, default=heard.get(name) or ConsoleCell(name)
        )

    @property
    def holds_only_recordings(self) -> bool:
        """Whether `analyze` made the folder, and no monitor has run on it."""
        return self._holds_only_recordings(time.monotonic() // _LOOK_S)

    def headline(self, shown: Shown | None = None) -> Headline:
        if self.holds_only_recordings:
            return Headline("idle", "Recordings", "This folder holds analysed recordings.")
        cell, problem = self.cell, self.cells.problem
        if problem and not self._is_monitored(time.monotonic() // _LOOK_S):
            # An embedded broker ends with its monitor, so this is the cause.
            return Headline("dead", "Not monitored", "The monitor is not running.")
        if cell.is_alive and not problem and not self._writes_here(cell):
            detail = f"Cell {cell.name} records to another folder than {self.folder.path}."
            return Headline("dead", "Wrong folder", detail)
        return headline(cell, problem, shown.message if shown and shown.is_fresh else None)

    @property
    def notice(self) -> str:
        with suppress(OSError):
            if self._notice:
                with self._notice.open(encoding="utf-8-sig", errors="replace") as file:
                    return file.read(MAX_NOTICE).strip()
        return ""

    def start_task(self, title: str, *arguments: object) -> str:
        with self._starting:
            if self.task and self.task.is_running:
                raise InputError(f"{self.task.title} is still under way; wait for it, or stop it")
            self.task = Task(title, *arguments, f"--data-dir={self.folder.path}")
        return f"{title} has started"

    def _look_for_recordings(self, _moment: float) -> bool:
        with self.folder.reading() as db:
            return recordings.are_all_runs(db)

    def _writes_here(self, cell: ConsoleCell) -> bool:
        if cell.status is None:
            return False
        if cell.status.run not in self._runs and time.monotonic() > self._looked_s + _LOOK_S:
            with self.folder.reading() as db:
                self._runs, self._looked_s = set(history.sources(db)), time.monotonic()
        return cell.status.run in self._runs

    def _find_alarm(self, alarm_id: str) -> Alarm | None:
        """One that was raised while the console was not listening."""
        with suppress(MeltwatchError), self.folder.reading() as db:
            return alarms.get(db, alarm_id)
        return None

    def _broker(self) -> str:
        """Unless one is set, the broker that the monitor last used: its embedded one may move."""
        with self.folder.reading() as db:
            return self.settings.broker or str(get_state(db, "broker", LOCAL_BROKER))
