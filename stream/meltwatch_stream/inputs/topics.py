"""Listening to the equipment's own MQTT topics."""

import io
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from paho.mqtt.client import MQTTMessage, topic_matches_sub
from paho.mqtt.reasoncodes import ReasonCode

from meltwatch_stream.inputs.feeds import MappedFeed
from meltwatch_stream.mqtt.address import BrokerAddress
from meltwatch_stream.mqtt.client import KEEPALIVE_S, Credentials, refusal, refusing
from meltwatch_stream.settings.schema import MqttSettings

_RETRY_S = 0.5
_GATHER_S = 0.01


class TopicReader:
    """It has a connection and a thread of its own, so that a flood cannot hold up the flags."""

    def __init__(self, feeds: Sequence[MappedFeed], broker: str, settings: MqttSettings) -> None:
        self._feeds, self._address = feeds, BrokerAddress.parse(broker)
        self._feeds_of = lru_cache(256)(self._matching)
        self._client = client = Credentials(self._address, settings).client()
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message = self._on_message
        client.connect_async(self._address.host, self._address.port, KEEPALIVE_S)
        self._say("it does not answer")
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._listen, name="meltwatch-topics", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(5)

    def _listen(self) -> None:
        client = self._client
        while not self._closing.is_set():
            try:
                client.ahead = io.BytesIO()
                client.reconnect()
            except (OSError, UnicodeError) as error:
                self._say(getattr(error, "strerror", None) or str(error))
            # Waking for each message of a fast sensor would cost more than reading it.
            while client.socket() and not self._closing.wait(_GATHER_S):
                client.loop_read()
                while not client.drained and client.socket() and not self._closing.is_set():
                    client.loop_read()
                    client.loop_misc()
                client.loop_misc()
                if client.want_write():
                    client.loop_write()
            if not any(feed.outage for feed in self._feeds):
                self._say("the connection was closed")
            self._closing.wait(_RETRY_S)
        client.disconnect()

    def _say(self, why: str) -> None:
        for feed in self._feeds:
            feed.outage = f"no broker at {self._address}: {why}"

    def _on_connect(self, client: Any, _: Any, flags: Any, reason: ReasonCode, *more: Any) -> None:
        if reason.is_failure:
            self._say(refusal(reason))
        else:
            client.subscribe([(feed.name, 1) for feed in self._feeds])

    def _on_subscribe(
        self, client: Any, _: Any, mid: int, reasons: list[ReasonCode], *more: Any
    ) -> None:
        for feed, reason in zip(self._feeds, reasons, strict=False):
            feed.outage = f"the broker: {refusing([feed.name])}" if reason.is_failure else None

    def _on_message(self, client: Any, _: Any, message: MQTTMessage) -> None:
        for feed in self._feeds_of(message.topic):
            feed.hear(bytes(message.payload), message.retain)

    def _matching(self, topic: str) -> list[MappedFeed]:
        return [feed for feed in self._feeds if topic_matches_sub(feed.name, topic)]
