"""The cells on the broker, as their `status` and `alarm` messages describe them.

`frame` messages are left alone: at thousands a second they would cost more than all the rest.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from meltwatch.watching import MAX_CELLS
from meltwatch_models.errors import MeltwatchError
from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import SILENT_S, Alarm, Status
from meltwatch_stream.mqtt.address import BrokerAddress
from meltwatch_stream.mqtt.subscription import ALL_CELLS, Heard, Subscription
from meltwatch_stream.settings.schema import MqttSettings

RECENT_S = 5
_ALARM_HOLD_S = 2.0


@dataclass
class ConsoleCell:
    """One thread feeds it, and replaces its fields whole, so that others may read them."""

    name: str
    status: Status | None = None
    recent_flags: int = 0
    """Frames flagged in the last `RECENT_S` seconds."""
    _alive_s: float = -SILENT_S
    _heard_s: float = -SILENT_S
    _alarms: dict[str, tuple[Alarm, float]] = field(default_factory=dict)
    _flags: deque[int] = field(default_factory=lambda: deque(maxlen=RECENT_S + 1))

    @property
    def is_alive(self) -> bool:
        fresh = time.monotonic() - self._alive_s < SILENT_S
        return fresh and self.status is not None and self.status.state != "offline"

    @property
    def alarms(self) -> list[Alarm]:
        """The active alarms that were heard, and those too short to have been seen yet."""
        active = self.status.alarms.active if self.status and self.status.alarms else []
        return [
            alarm
            for alarm, heard_s in self._alarms.values()
            if time.monotonic() - heard_s < _ALARM_HOLD_S
            or (alarm.cleared_us is None and alarm.id in active)
        ]

    def hear_status(self, status: Status) -> None:
        before, now_s = self.status, time.monotonic()
        # A retained status may be days old, and the cell's clock may be wrong: life shows in a
        # status that is recent by our clock, or that differs from one heard just before.
        follows = before and before.t_us != status.t_us and now_s - self._heard_s < SILENT_S
        if follows or abs(now_us() - status.t_us) < SILENT_S * 1e6:
            self._alive_s = now_s
        self._heard_s = now_s
        if before is None or before.run != status.run:
            self._flags.clear()
        self._flags.append(status.frames.verdicts.get("defect", 0) if status.frames else 0)
        self.status, self.recent_flags = status, max(0, self._flags[-1] - self._flags[0])

    def hear_alarm(self, alarm: Alarm) -> None:
        known = self._alarms.get(alarm.kind)
        if known and known[0].id == alarm.id:
            self._alarms = self._alarms | {alarm.kind: (alarm, known[1])}
        elif alarm.cleared_us is None:
            self._alarms = self._alarms | {alarm.kind: (alarm, time.monotonic())}


class Cells:
    """Listens until closed. `broker` is asked again whenever the connection fails."""

    def __init__(self, broker: Callable[[], str], settings: MqttSettings) -> None:
        self.by_name: dict[str, ConsoleCell] = {}
        self._broker, self._settings = broker, settings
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
        cell = self.by_name.get(heard.cell) or ConsoleCell(heard.cell)
        if heard.name == "status":
            cell.hear_status(msgspec.json.decode(heard.payload, type=Status))
        else:
            cell.hear_alarm(msgspec.json.decode(heard.payload, type=Alarm))
        if heard.cell not in self.by_name and len(self.by_name) < MAX_CELLS:
            self.by_name = self.by_name | {heard.cell: cell}
