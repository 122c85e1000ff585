"""The cells on the broker, as their `status` and `alarm` messages describe them.

`frame` messages are left alone: at thousands a second they would cost more than all the rest.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import msgspec

from meltwatch.watching import MAX_CELLS
from meltwatch_models.errors import MeltwatchError
from meltwatch_stream.clock import now_us
from meltwatch_stream.health import CellHealth
from meltwatch_stream.messages import DECODERS, Alarm, Status
from meltwatch_stream.mqtt.address import BrokerAddress
from meltwatch_stream.mqtt.subscription import ALL_CELLS, Heard, Subscription
from meltwatch_stream.settings.schema import MqttSettings

RECENT_S = 5
_ALARM_HOLD_S = 2.0
FindAlarm: TypeAlias = Callable[[str], Alarm | None]


class ConsoleCell:
    def __init__(self, name: str, find_alarm: FindAlarm = lambda _: None) -> None:
        self.name, self.health = name, CellHealth(_ALARM_HOLD_S, find_alarm)
        self.recent_flags = 0
        """Frames flagged in the last `RECENT_S` seconds."""
        self._flags: deque[int] = deque(maxlen=RECENT_S + 1)

    @property
    def status(self) -> Status | None:
        return self.health.status

    @property
    def is_alive(self) -> bool:
        return not self.health.outage(time.monotonic())

    def hear(self, message: Status | Alarm) -> None:
        if isinstance(message, Alarm):
            self.health.hear_alarm(message, time.monotonic())
            return
        if self.status is None or self.status.run != message.run:
            self._flags.clear()
        self._flags.append(message.frames.verdicts.get("defect", 0) if message.frames else 0)
        self.recent_flags = max(0, self._flags[-1] - self._flags[0])
        self.health.hear_status(message, (now_us() - message.t_us) / 1e6, time.monotonic())


class Cells:
    """Listens until closed. `broker` is asked again whenever the connection fails."""

    def __init__(
        self, broker: Callable[[], str], settings: MqttSettings, find_alarm: FindAlarm
    ) -> None:
        self.by_name: dict[str, ConsoleCell] = {}
        self._broker, self._settings, self._find_alarm = broker, settings, find_alarm
        self._subscription = self._subscribe()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._listen, name="meltwatch-cells", daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str | None:
        problem = self._subscription.problem
        return problem and f"Cannot reach {self._subscription.address} ({problem})"

    def close(self) -> None:
        self._closing.set()
        self._thread.join(5)

    def _subscribe(self) -> Subscription:
        return Subscription(self._broker(), self._settings, ALL_CELLS, ("status", "alarm"))

    def _listen(self) -> None:
        while not self._closing.is_set():
            for heard in self._subscription.poll(0.5):
                with suppress(msgspec.MsgspecError, ValueError, RecursionError):
                    self._hear(heard)
            with suppress(MeltwatchError):
                if (
                    self.problem
                    and BrokerAddress.parse(self._broker()) != self._subscription.address
                ):
                    self._subscription = self._subscribe()
        self._subscription.__exit__()

    def _hear(self, heard: Heard) -> None:
        cell = self.by_name.get(heard.cell) or ConsoleCell(heard.cell, self._find_alarm)
        cell.hear(DECODERS[heard.name].decode(heard.payload))
        if heard.cell not in self.by_name and len(self.by_name) < MAX_CELLS:
            self.by_name = self.by_name | {heard.cell: cell}
