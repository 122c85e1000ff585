"""Passing the PLC's process data on to the monitor, as `context` messages."""

import time
from typing import Any

import msgspec

from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import ContextMessage
from meltwatch_stream.mqtt.address import BrokerAddress, topic
from meltwatch_stream.mqtt.client import KEEPALIVE_S, Credentials
from meltwatch_stream.settings import Settings

_MAX_QUEUED = 1000
_REPEAT_S = 1.0


def is_valid(field: str, value: object) -> bool:
    try:
        msgspec.convert({field: value}, ContextMessage)
    except msgspec.ValidationError:
        return False
    return True


class ContextRelay:
    """A PLC may write its values only once, so they are repeated for a monitor that was away."""

    def __init__(self, settings: Settings, broker: str) -> None:
        address = BrokerAddress.parse(broker)
        self._topic = topic(settings.mqtt.prefix, settings.cell, "context")
        self._held: dict[str, Any] = {}
        self._repeated_s = 0.0
        self._client = Credentials(address, settings.mqtt).client()
        self._client.max_queued_messages_set(_MAX_QUEUED)
        self._client.reconnect_delay_set(1, 1)
        self._client.connect_async(address.host, address.port, KEEPALIVE_S)
        self._client.loop_start()

    def send(self, fields: dict[str, Any]) -> None:
        message = fields | {"t_us": now_us()}
        self._held |= message
        self._publish(message)

    def repeat(self, open_job: str | None) -> None:
        """Call often, with the monitor's job: empty for none, and None while it is offline."""
        # The monitor keeps a job across restarts. Repeated, it would undo an end by hand.
        if open_job is not None and self._held.get("job") == open_job:
            del self._held["job"]
        if self._held and time.monotonic() - self._repeated_s > _REPEAT_S:
            self._repeated_s = time.monotonic()
            # Under the last write's time, so that old values turn stale.
            self._publish(self._held | {"repeat": True})

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def _publish(self, message: dict[str, Any]) -> None:
        if self._client.is_connected():
            self._client.publish(self._topic, msgspec.json.encode({"v": 1, **message}), qos=1)
