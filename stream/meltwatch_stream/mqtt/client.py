"""paho's client, set up for a cell and extended where its public interface has no way."""

import io
import socket
import ssl
from collections.abc import Sequence
from functools import cache
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from meltwatch_models.errors import InputError
from meltwatch_stream.messages import MAX_INBOUND_BYTES
from meltwatch_stream.mqtt.address import BrokerAddress, undotted
from meltwatch_stream.settings.schema import MqttSettings

CONNECT_TIMEOUT_S = 2.0
KEEPALIVE_S = 5
_PUBLISH_QOS_0 = 0x30


class CellClient(Client):
    """Adds one write for many messages, and a cap on what an inbound message may occupy.

    Both reach into paho, which is why its minor version is pinned.
    """

    drained = True
    """Whether the last read found nothing more."""

    ahead: io.BytesIO | None = None
    """If set, the socket is read in blocks. paho asks three times for each message, and each
    call costs a thread the GIL."""

    def publish_many(self, topic: str, payloads: Sequence[bytes]) -> None:
        """Queue QoS 0 messages as one write, a tenth of the cost of `publish` for each."""
        headers = _headers(topic)
        parts: list[bytes] = []
        for payload in payloads:
            if (header := headers.get(len(payload))) is None:
                name = topic.encode()
                start = bytearray([_PUBLISH_QOS_0])
                self._pack_remaining_length(start, 2 + len(name) + len(payload))
                self._pack_str16(start, name)
                header = headers[len(payload)] = bytes(start)
            parts += header, payload
        self._packet_queue(0, b"".join(parts), 0, 0)

    def _sock_recv(self, bufsize: int) -> bytes:
        # paho would hold all of a 256 MB message. Its start is enough to count it as oversized.
        del self._in_packet["packet"][2 * MAX_INBOUND_BYTES :]
        self.drained = True
        if self.ahead is None:
            received = super()._sock_recv(min(bufsize, MAX_INBOUND_BYTES))
        elif not (received := self.ahead.read(bufsize)):
            self.ahead = io.BytesIO(super()._sock_recv(MAX_INBOUND_BYTES))
            received = self.ahead.read(bufsize)
        self.drained = False
        return received


@cache
def _headers(topic: str) -> dict[int, bytes]:
    return {}


class Credentials:
    """The certificates and password of `settings`, read once so that bad ones fail at the start."""

    def __init__(self, address: BrokerAddress, settings: MqttSettings) -> None:
        self._username = settings.username
        self._password = settings.password.get_secret_value() if settings.password else None
        self._tls = None
        if (settings.ca_file or settings.cert_file) and not address.tls:
            raise InputError(f"mqtt has certificates, but {address} is not TLS; use mqtts://")
        if (self._password or settings.password_file) and not self._username:
            raise InputError("an MQTT password needs mqtt.username too")
        reading = "password_file"
        try:
            if settings.password_file and self._password is None:
                self._password = settings.password_file.read_text("utf-8-sig").strip("\r\n")
            if address.tls:
                reading = "ca_file"
                self._tls = ssl.create_default_context(cafile=settings.ca_file)
                if settings.cert_file:
                    reading = "cert_file"
                    self._tls.load_cert_chain(settings.cert_file, settings.key_file, lambda: "")
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(
                f"cannot use mqtt.{reading} ({getattr(settings, reading)}): {error}"
            ) from error

    def client(self, client_id: str = "") -> CellClient:
        client = CellClient(CallbackAPIVersion.VERSION2, client_id)
        client.connect_timeout = CONNECT_TIMEOUT_S
        client.on_socket_open = _no_delay
        if self._username:
            client.username_pw_set(self._username, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        return client


def refusal(reason: ReasonCode) -> str:
    return f"it refuses us ({reason}); check mqtt.username and the password"


def discarding(root: str) -> str:
    return (
        "it accepts us, but does not pass our messages on; its access list must let this "
        f"account read and write {root}#"
    )


def refusing(topics: Sequence[str]) -> str:
    return (
        f"it refuses our subscription to {', '.join(topics)}; its access list must let this "
        "account read there"
    )


def unacknowledging() -> str:
    return (
        "it discards messages without acknowledging them, as brokers do past a rate quota; raise "
        "the quota above the frame rate, or use a local broker and bridge only `alarm` and `status`"
    )


def renaming(root: str) -> str:
    return (
        f"it turns dots into slashes, as RabbitMQ does, so {root} arrives as {undotted(root)} and "
        "the console cannot find the cell; leave dots out of `cell` and mqtt.prefix"
    )


def _no_delay(client: Client, userdata: Any, opened: Any) -> None:
    # Nagle's algorithm would hold small messages back for up to 40 ms.
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
