"""Listening to the monitor, in a thread, so that a slow broker cannot hold up the PLC."""

import threading
import time
from contextlib import suppress
from typing import Any

import msgspec

from meltwatch_models.errors import MeltwatchError
from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import DECODERS, Alarm
from meltwatch_stream.mqtt.subscription import Subscription
from meltwatch_stream.opcua.cell_state import CellState
from meltwatch_stream.settings import Settings
from meltwatch_stream.store import alarms
from meltwatch_stream.store.folder import DataFolder

_POLL_S = 0.1


class Follower:
    def __init__(self, settings: Settings, broker: str) -> None:
        self._folder = settings.folder
        self._subscription = Subscription(broker, settings.mqtt, settings.cell)
        self._cell_state = CellState(settings.opcua.hold_s, self._stored_alarm)
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._listen, name="meltwatch-follow", daemon=True)
        self._thread.start()

    def values(self) -> dict[str, Any]:
        if not self._thread.is_alive():
            raise MeltwatchError("the OPC UA server no longer hears the broker; start it again")
        address, problem = self._subscription.address, self._subscription.problem
        with self._lock:
            return self._cell_state.values(
                time.monotonic(), problem and f"no broker at {address}: {problem}"
            )

    def close(self) -> None:
        self._closing.set()
        self._thread.join(5)

    def _listen(self) -> None:
        with self._subscription:
            while not self._closing.is_set():
                for heard in self._subscription.poll(_POLL_S):
                    try:
                        message = DECODERS[heard.name].decode(heard.payload)
                    except (msgspec.MsgspecError, ValueError, RecursionError):
                        continue  # what cannot be read counts as silence
                    now_s = time.monotonic()
                    made_us = message.raised_us if heard.name == "alarm" else message.t_us
                    with self._lock:
                        self._cell_state.hear(message, now_s - abs(now_us() - made_us) / 1e6, now_s)

    def _stored_alarm(self, alarm_id: str) -> Alarm | None:
        with suppress(MeltwatchError), DataFolder(self._folder).reading() as db:
            return alarms.get(db, alarm_id)
        return None
