"""The PLC's commands, carried out one at a time through the data folder."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from meltwatch_models.errors import MeltwatchError
from meltwatch_stream.control import Control
from meltwatch_stream.messages import Expect
from meltwatch_stream.store.folder import DataFolder, get_state, set_state
from meltwatch_stream.store.log import Actor

MAX_WAITING = 16
_REPEAT_S = 5.0
_ALL, _ALL_STATE = "Command.AcknowledgeAll", "opcua_acknowledge_all"
_EXPECTED = {f"Command.Expect{field.title()}": field for field in ("job", "recipe", "model")}
log = logging.getLogger("meltwatch")


class Commands:
    """Many PLCs write all their variables in every cycle, so only a change is a command."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._worker = ThreadPoolExecutor(1, "meltwatch-command")
        self._waiting: list[Future[str]] = []
        self._messages: deque[str] = deque(maxlen=MAX_WAITING)
        self._ok = False
        self._recipe_asked_s = -math.inf

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= MAX_WAITING

    def remembered(self) -> dict[str, Any]:
        """What was last written before a restart, so that a bit held true does not rise again."""
        with suppress(MeltwatchError), DataFolder(self._folder).reading() as db:
            return {_ALL: bool(get_state(db, _ALL_STATE))}
        return {}

    def written(self, name: str, before: Any, now: Mapping[str, Any], who: str) -> None:
        """Act on a write over `before`. `now` holds all variables, with that request's values."""
        value, recipe = now[name], now["Monitor.Recipe"]
        expect = Expect(**{field: now[each] for each, field in _EXPECTED.items() if now[each]})
        if name == _ALL and value != before:
            self._worker.submit(self._remember, value)
        if not value or name in _EXPECTED:
            return
        if name == "Command.Recipe":
            # The same name counts again once someone has selected another, or after a refusal.
            due = not self._waiting and time.monotonic() - self._recipe_asked_s > _REPEAT_S
            if value != before or (value != recipe and due):
                self._recipe_asked_s = time.monotonic()
                self._submit(who, expect, lambda control: control.select_recipe(value))
        elif value != before:
            alarm = "all" if name == _ALL else value
            self._submit(who, expect, lambda control: control.acknowledge(alarm))

    def values(self) -> dict[str, Any]:
        while self._waiting and self._waiting[0].done():
            try:
                self._messages.append(self._waiting.pop(0).result())
            except (MeltwatchError, OSError) as error:
                log.warning("an OPC UA command failed: %s", error)
                self._ok = False
                self._messages.append(str(error))
        ok, message = (False, "") if self._waiting else (self._ok, "; ".join(self._messages))
        # Busy comes last, so that a subscriber has the outcome when it falls.
        return {"Command.Ok": ok, "Command.Message": message, "Command.Busy": bool(self._waiting)}

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def _remember(self, acknowledging: bool) -> None:
        try:
            with DataFolder(self._folder).writing() as db:
                set_state(db, _ALL_STATE, acknowledging)
        except MeltwatchError as error:
            log.warning("%s will not outlast a restart: %s", _ALL, error)

    def _submit(self, who: str, expect: Expect, command: Callable[[Control], str]) -> None:
        def carry_out() -> str:
            folder = DataFolder(self._folder)
            if not folder.is_monitored:
                raise MeltwatchError(f"no monitor is running on {folder.path}; start it first")
            return command(Control(folder, Actor(who, "opcua"), expect=expect))

        if not self._waiting:  # commands that overlap are answered together, and hide no failure
            self._ok = True
            self._messages.clear()
        self._waiting.append(self._worker.submit(carry_out))
