"""The monitor's connection to the broker, driven from the monitor's own thread."""

import logging
import math
import select
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from paho.mqtt.client import MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from meltwatch_stream.mqtt.address import BrokerAddress, topic, undotted
from meltwatch_stream.mqtt.client import (
    KEEPALIVE_S,
    CellClient,
    Credentials,
    discarding,
    refusal,
    refusing,
    renaming,
    unacknowledging,
)
from meltwatch_stream.mqtt.namesakes import Namesakes
from meltwatch_stream.settings.schema import MqttSettings

RETRY_S = 0.5
RECEIPT_EVERY_S = 0.05
STALLED_S = 0.5
"""With an answer overdue by this, flags are counted instead of piling up to arrive stale."""
DEAD_S = 3.0
DISTRUST_S = 60.0
"""How long discarded messages stay a problem, since a quota lets each new connection start well."""
MAX_UNCONFIRMED = 20_000, 256
"""Frames that the broker has yet to confirm, at QoS 0 and 1."""

_HEARD = "status", "context", "label", "command"
log = logging.getLogger("meltwatch")


class Inbound(NamedTuple):
    name: str
    payload: bytes
    retained: bool


class _Receipt(NamedTuple):
    mid: int
    asked_s: float
    frames: int


class Link:
    """Never blocks, and never holds a backlog: `pump` does what the socket allows right now.

    MQTT confirms nothing at QoS 0, and a frozen broker looks connected. So the link asks for
    receipts: a broker answers an UNSUBSCRIBE only after reading all that came before it.
    A broker also acknowledges what its access list discards. So nothing but `status` is sent
    until that has come back. Past a rate quota, a broker discards messages but still gives
    receipts. So a QoS 1 message that is not acknowledged ends the connection too.
    """

    def __init__(
        self,
        address: BrokerAddress,
        settings: MqttSettings,
        cell: str,
        run: str,
        will: Callable[[], bytes],
        receive: Callable[[Inbound], None],
    ) -> None:
        self.address = address
        self.connections = 0
        """How often the broker has accepted us. What was in flight is lost when this moves."""
        self.problem: str | None = None
        self.unpublished = 0
        self._settings, self._run, self._will, self._receive = settings, run, will, receive
        self._root = topic(settings.prefix, cell, "")
        self.namesakes = Namesakes(self._root, run)
        self._credentials = Credentials(address, settings)
        self._dialler = ThreadPoolExecutor(1, "meltwatch-connect")
        self._dialling: Future[CellClient] | None = None
        self._client: CellClient | None = None
        self._accepted = self._echoed = False
        self._most_unconfirmed = MAX_UNCONFIRMED[settings.frame_qos]
        self._refusal: str | None = None
        self._receipts: deque[_Receipt] = deque()
        self._unconfirmed = self._uncovered = 0
        self._only_read = 0  # frames with a receipt, since the broker last acknowledged a message
        self._on_delivery: dict[int, Callable[[], None]] = {}
        self._awaited_s = math.inf  # since when the oldest of those has been next in turn
        self._dialled_s = self._read_s = self._asked_s = self._discarded_s = -math.inf
        self._shortcomings: list[str] = []

    @property
    def shortcomings(self) -> list[str]:
        """What is wrong with the broker, though it may be `up`."""
        recent = time.monotonic() - self._discarded_s < DISTRUST_S
        return self._shortcomings + [unacknowledging()] * recent

    @property
    def answers(self) -> bool:
        """Whether the broker is connected and has no receipt overdue."""
        overdue = self._receipts and time.monotonic() - self._receipts[0].asked_s > STALLED_S
        return self._accepted and not overdue

    @property
    def up(self) -> bool:
        """Whether it also passes our messages on."""
        return self._echoed and self.answers and time.monotonic() - self._awaited_s < STALLED_S

    @property
    def ready(self) -> bool:
        """Whether it can also take more frames."""
        return self._unconfirmed < self._most_unconfirmed and self.up

    @property
    def settled(self) -> bool:
        """Whether the broker has confirmed all that was sent."""
        return self._echoed and not self._unconfirmed and not self._on_delivery

    def send_frames(self, payloads: Sequence[bytes]) -> None:
        if not self.ready:
            self.pump()  # after a slow batch, the receipt may only be unread
        if self._client is None or not self.ready:
            self.unpublished += len(payloads)
            return
        self._unconfirmed += len(payloads)
        if self._settings.frame_qos:
            for payload in payloads:
                self.send("frame", payload, delivered=self._confirm_one)
        else:
            self._client.publish_many(self._root + "frame", payloads)
            self._uncovered += len(payloads)
        self._client.loop_write()

    def send(
        self,
        name: str,
        payload: bytes,
        retain: bool = False,
        delivered: Callable[[], None] = lambda: None,
    ) -> None:
        """Publish at QoS 1 on the present connection, if there is one."""
        if self._client is not None and self._accepted:
            sent = self._client.publish(self._root + name, payload, qos=1, retain=retain)
            self._on_delivery[sent.mid] = delivered

    def pump(self, wait_s: float = 0) -> None:
        """Connect, read, write and keep alive. Waits up to `wait_s` for the broker to speak."""
        client = self._client
        if client is None:
            self._dial(wait_s)
            return
        if wait_s and client.drained and (connection := client.socket()):
            select.select([connection], [connection] if client.want_write() else [], [], wait_s)
        now_s = time.monotonic()
        if wait_s or now_s - self._read_s > 0.001 or self._on_delivery:
            self._read_s = now_s
            client.loop_read()
            while not client.drained and client.socket() and time.monotonic() < now_s + 0.002:
                client.loop_read()
            client.loop_misc()
            self._watch(client, now_s)
        if client.want_write():
            client.loop_write()
        if self._on_delivery and self._awaited_s == math.inf:
            self._awaited_s = time.monotonic()

    def close(self) -> None:
        """Disconnect cleanly, so that the last will is not sent, if all was confirmed."""
        if self._client is not None and self.settled:
            self._client.disconnect()
            self._client.loop_write()
        self._hang_up()
        self._dialler.shutdown()
        if self._dialling and not self._dialling.exception():
            self._client = self._dialling.result()
            self._hang_up()

    def _confirm_one(self) -> None:
        self._unconfirmed -= 1

    def _watch(self, client: CellClient, now_s: float) -> None:
        waiting_since_s = self._receipts[0].asked_s if self._receipts else now_s
        if client.socket() is None:
            self._fail("the connection was closed")
        elif now_s - (waiting_since_s if self._accepted else self._dialled_s) > DEAD_S:
            self._fail("it does not answer")
        elif self._refusal:
            self._fail(self._refusal)
        elif not self._echoed and now_s - self._dialled_s > DEAD_S and self.answers:
            self._fail(discarding(self._root))
        elif now_s - self._awaited_s > DEAD_S and self.answers and client.drained:
            self.unpublished += self._only_read
            self._discarded_s = now_s
            self._fail(unacknowledging())
        elif self._accepted and (
            self._uncovered > self._most_unconfirmed // 4
            or now_s - self._asked_s > (RECEIPT_EVERY_S if self._uncovered else STALLED_S)
        ):
            _, mid = client.unsubscribe(self._root + "receipt")
            self._receipts.append(_Receipt(mid or 0, now_s, self._uncovered))
            self._asked_s, self._uncovered = now_s, 0

    def _dial(self, wait_s: float) -> None:
        if self._dialling is None and time.monotonic() - self._dialled_s > RETRY_S:
            self._dialled_s = time.monotonic()
            self._dialling = self._dialler.submit(self._connect, self._will())
        if self._dialling is None or not self._dialling.done():
            if wait_s:
                time.sleep(wait_s)
            return
        dialled, self._dialling = self._dialling, None
        self._dialled_s = time.monotonic()
        try:
            self._client = dialled.result()
        except (OSError, UnicodeError) as error:
            self._fail(getattr(error, "strerror", None) or str(error))

    def _connect(self, will: bytes) -> CellClient:
        """Runs in the dialler's thread: name look-up, TCP and TLS all block."""
        client = self._credentials.client(f"meltwatch-{self._run}")
        client.will_set(self._root + "status", will, qos=1, retain=True)
        client.on_socket_register_write = lambda *_: None  # paho then writes only when told to
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        client.on_publish = self._on_publish
        client.on_unsubscribe = self._on_receipt
        client.connect(self.address.host, self.address.port, KEEPALIVE_S)
        return client

    def _fail(self, reason: str) -> None:
        reason, self._refusal = self._refusal or reason, None
        if reason != self.problem:
            log.warning("no broker at %s: %s; trying again", self.address, reason)
            self.problem = reason
        self._hang_up()

    def _hang_up(self) -> None:
        if self._client is not None and (connection := self._client.socket()):
            connection.close()
        self.unpublished += self._unconfirmed
        self._client, self._accepted, self._echoed = None, False, False
        self._unconfirmed = self._uncovered = self._only_read = 0
        self._awaited_s = math.inf
        self._receipts.clear()
        self._on_delivery.clear()

    def _on_connect(self, client: Any, _: Any, flags: Any, reason: ReasonCode, *more: Any) -> None:
        if reason.is_failure:
            self._refusal = refusal(reason)
            return
        self._accepted = True
        self.connections += 1
        self._shortcomings = []
        client.subscribe([(self._root + name, 1) for name in _HEARD])

    def _on_subscribe(
        self, client: Any, _: Any, mid: int, reasons: list[ReasonCode], *more: Any
    ) -> None:
        refused = [
            self._root + name
            for name, reason in zip(_HEARD, reasons, strict=False)
            if reason.is_failure and (name != "command" or self._settings.commands)
        ]
        if self._root + "status" in refused:
            self._refusal = refusing(refused)
        elif refused:
            self._note(refusing(refused))

    def _on_message(self, client: Any, _: Any, message: MQTTMessage) -> None:
        head, slash, name = message.topic.rpartition("/")
        if (root := head + slash) != self._root:
            # amqtt also delivers retained messages of topics that others subscribed to.
            if message.retain or root != undotted(self._root):
                return
            self._note(renaming(self._root))
        payload = bytes(message.payload)
        if name != "status":
            self._receive(Inbound(name, payload, message.retain))
        elif not message.retain and self.namesakes.hear(payload) and not self._echoed:
            if self.problem:
                log.info("connected to the broker at %s", self.address)
            self._echoed, self.problem = True, None

    def _note(self, shortcoming: str) -> None:
        if shortcoming not in self._shortcomings:
            self._shortcomings.append(shortcoming)
            log.warning("the broker at %s: %s", self.address, shortcoming)

    def _on_publish(self, client: Any, _: Any, mid: int, *more: Any) -> None:
        # Brokers acknowledge in order, so an answer to a later message does not excuse the oldest.
        if mid == next(iter(self._on_delivery), None):
            self._awaited_s, self._only_read = math.inf, 0
        if delivered := self._on_delivery.pop(mid, None):
            delivered()

    def _on_receipt(self, client: Any, _: Any, mid: int, *more: Any) -> None:
        if self._receipts and self._receipts[0].mid == mid:
            frames = self._receipts.popleft().frames
            self._unconfirmed -= frames
            self._only_read += frames
