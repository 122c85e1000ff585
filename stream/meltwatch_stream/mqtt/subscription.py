"""Listening to cells, as `watch` and the console do."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import msgspec
from paho.mqtt.client import MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from meltwatch_models.errors import MeltwatchError
from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import DECODERS, Status
from meltwatch_stream.mqtt.address import BrokerAddress, topic, undotted
from meltwatch_stream.mqtt.client import (
    CONNECT_TIMEOUT_S,
    KEEPALIVE_S,
    Credentials,
    discarding,
    refusal,
    refusing,
    renaming,
)
from meltwatch_stream.settings.schema import MqttSettings

ALL_CELLS = "+"
_NO_ANSWER = "it does not answer"


class Heard(NamedTuple):
    cell: str
    name: str
    payload: bytes


class Subscription:
    """The messages of one cell or of all. It reconnects by itself while it is polled."""

    def __init__(
        self,
        broker: str,
        settings: MqttSettings,
        cell: str = ALL_CELLS,
        names: Sequence[str] = ("frame", "alarm", "status"),
    ) -> None:
        self.address = BrokerAddress.parse(broker)
        self.problem: str | None = _NO_ANSWER
        self._prefix, self._cell, self._names = settings.prefix, cell, names
        self._heard: list[Heard] = []
        self._dialled_s = 0.0
        self._renamed = False
        self._client = Credentials(self.address, settings).client()
        self._client.on_connect = self._on_connect
        self._client.on_subscribe = self._on_subscribe
        self._client.on_message = self._on_message
        self._client.connect_async(self.address.host, self.address.port, KEEPALIVE_S)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._client.disconnect()

    def wait(self) -> None:
        """Return once subscribed; `MeltwatchError` says why that failed."""
        deadline_s = time.monotonic() + 2 * CONNECT_TIMEOUT_S
        self._step(0.05)
        while (
            self.problem == _NO_ANSWER and self._client.socket() and time.monotonic() < deadline_s
        ):
            self._step(0.05)
        if self.problem:
            raise MeltwatchError(
                f"no broker at {self.address}: {self.problem}; check --broker, or start "
                "`meltwatch run`, which prints its broker's address"
            )

    def check_passage(self) -> None:
        """Refuse a broker that silently discards the cell's messages, or changes their topics."""
        root = topic(self._prefix, self._cell, "")
        if not self._passes_status():
            raise MeltwatchError(f"the broker at {self.address}: {discarding(root)}")
        if self._renamed:
            raise MeltwatchError(f"the broker at {self.address}: {renaming(root)}")

    def _passes_status(self) -> bool:
        def heard_status(duration_s: float) -> list[Status]:
            heard = [each.payload for each in self.poll(duration_s) if each.name == "status"]
            with suppress(msgspec.MsgspecError):
                return [DECODERS["status"].decode(payload) for payload in heard]
            return []

        if any(status.state != "offline" for status in heard_status(0.3)):
            return True  # a monitor is getting through, and must not be contradicted
        probe = Status(t_us=now_us(), state="offline", run="doctor")
        self._client.publish(topic(self._prefix, self._cell, "status"), msgspec.json.encode(probe))
        return any(probe in heard_status(0.2) for _ in range(10))

    def forget_cell(self) -> None:
        """Remove the cell's retained status, so that it is no longer listed."""
        self._client.publish(topic(self._prefix, self._cell, "status"), retain=True)

    def poll(self, duration_s: float) -> Iterator[Heard]:
        """Yield what arrives in the next `duration_s`."""
        deadline_s = time.monotonic() + duration_s
        while (left_s := deadline_s - time.monotonic()) > 0:
            self._step(left_s)
            heard, self._heard = self._heard, []
            yield from heard

    def _step(self, wait_s: float) -> None:
        client = self._client
        if client.socket() is None:
            self.problem = self.problem or "the connection was closed"
            if time.monotonic() - self._dialled_s < 0.5:
                time.sleep(min(wait_s, 0.1))
                return
            self._dialled_s = time.monotonic()
            try:
                client.reconnect()
            except (OSError, UnicodeError) as error:
                self.problem = getattr(error, "strerror", None) or str(error)
                return
        client.loop(wait_s)
        while not client.drained and client.socket() and len(self._heard) < 500:
            client.loop_read()

    def _on_connect(self, client: Any, _: Any, flags: Any, reason: ReasonCode, *more: Any) -> None:
        if reason.is_failure:
            self.problem = refusal(reason)
        else:
            client.subscribe([(topic(self._prefix, self._cell, name), 1) for name in self._names])

    def _on_subscribe(
        self, client: Any, _: Any, mid: int, reasons: list[ReasonCode], *more: Any
    ) -> None:
        refused = [
            topic(self._prefix, self._cell, name)
            for name, reason in zip(self._names, reasons, strict=False)
            if reason.is_failure
        ]
        self.problem = refusing(refused) if refused else None

    def _on_message(self, client: Any, _: Any, message: MQTTMessage) -> None:
        # amqtt also delivers retained messages of topics that others subscribed to.
        prefix, cell, name = ["", "", *message.topic.rsplit("/", 2)][-3:]
        if "." in (root := f"{self._prefix}/{self._cell}") and f"{prefix}/{cell}" == undotted(root):
            prefix, cell, self._renamed = self._prefix, self._cell, True
        ours = prefix == self._prefix and self._cell in (ALL_CELLS, cell) and name in self._names
        if ours and message.payload:
            self._heard.append(Heard(cell, name, bytes(message.payload)))
