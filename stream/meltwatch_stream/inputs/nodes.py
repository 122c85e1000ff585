"""Reading a PLC's own OPC UA server, as a client with a subscription."""

import asyncio
import logging
import threading
import time
from typing import Any

from asyncua import Client, Node, ua
from asyncua.common.subscription import DataChangeEvent, Subscription
from asyncua.crypto import uacrypto
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from cryptography import x509

from meltwatch_models.errors import InputError
from meltwatch_stream.inputs.feeds import MAX_QUEUED, MappedFeed
from meltwatch_stream.inputs.values import is_text

_PUBLISH_MS, _SAMPLE_MS, _QUEUED = 20, 10, 20
_TIMEOUT_S = 1.5
_RETRY_S = 0.5
_REPEAT_S = 0.5
_SESSION_MS = 30_000  # a PLC has few sessions, and each broken connection leaves one behind


class NodeReader:
    """A server reports only changes, so its values are repeated for as long as it answers."""

    def __init__(self, feed: MappedFeed) -> None:
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # the feed says it once
        self._feed, self._settings = feed, feed.settings
        self._fields: dict[ua.NodeId, list[str]] = {}
        self._texts: dict[str, Any] = {}
        self._held: dict[str, tuple[Any, float]] = {}
        self._bad: dict[str, str] = {}
        self._repeat_s = min(_REPEAT_S, feed.stale_s / 4)
        try:
            for name, each in feed.settings.paths.items():
                self._fields.setdefault(_node_id(name, each.path), []).append(name)
            asyncio.run(self._client())
        except (OSError, ValueError, TypeError, x509.ExtensionNotFound) as error:
            raise InputError(f"the input {feed.name}: {error}") from error
        feed.outage = "it does not answer"
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="meltwatch-nodes", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(5)

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                asyncio.run(self._follow())
            except Exception as error:  # asyncua passes on whatever a server's answer causes
                why = getattr(error, "strerror", None) or str(error) or "it does not answer"
                self._feed.outage = f"no connection: {why}"
            self._closing.wait(_RETRY_S)

    async def _client(self) -> Client:
        settings = self._settings
        client = Client(self._feed.name, _TIMEOUT_S)
        client.name = client.description = "meltwatch"
        client.session_timeout = _SESSION_MS
        if settings.cert_file and settings.key_file and settings.server_cert_file:
            own = await uacrypto.load_certificate(settings.cert_file)
            names = own.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            client.application_uri, *_ = names.get_values_for_type(x509.UniformResourceIdentifier)
            key = settings.key_file.read_bytes()
            await client.set_security(
                SecurityPolicyBasic256Sha256,
                settings.cert_file,
                uacrypto.CertProperties(key, "pem" if b"-----BEGIN" in key else "der"),
                server_certificate=str(settings.server_cert_file),
            )
        if settings.username:
            client.set_user(settings.username)
        if settings.password_file:
            client.set_password(settings.password_file.read_text("utf-8-sig").strip("\r\n"))
        return client

    async def _follow(self) -> None:
        async with await self._client() as client:
            subscription = await client.create_subscription(_PUBLISH_MS, queue_maxsize=MAX_QUEUED)
            nodes = [client.get_node(node_id) for node_id in self._fields]
            self._held, self._bad = {}, {}
            await self._subscribe(subscription, nodes)
            checked_s = time.monotonic()
            while not self._closing.is_set():
                self._take(await _changes(subscription))
                if time.monotonic() - checked_s > self._repeat_s:
                    await client.nodes.server_state.read_value()
                    checked_s = time.monotonic()
                    self._take(await _changes(subscription, 0.001))
                    self._repeat(checked_s)

    async def _subscribe(self, subscription: Subscription, nodes: list[Node]) -> None:
        results = await subscription.subscribe_data_change(
            nodes, queuesize=_QUEUED, sampling_interval=ua.Duration(_SAMPLE_MS)
        )
        for node, result in zip(nodes, results, strict=True):
            if isinstance(result, ua.StatusCode):
                self._bad[node.nodeid.to_string()] = result.name
        self._say()

    def _take(self, changes: list[DataChangeEvent]) -> None:
        """Values that changed together make one message, so that x, y and z stay together."""
        found: dict[str, Any] = {}
        for change in changes:
            node_id, quality = change.node.nodeid, change.data.monitored_item.Value.StatusCode
            is_bad = change.value is None or (quality is not None and not quality.is_good())
            self._bad.pop(node_id.to_string(), None)
            for name in self._fields[node_id]:
                if is_text(name):
                    # After a reconnection the same job comes again, though it was ended by hand.
                    value = change.value or ""
                    if (quality is None or quality.is_good()) and value != self._texts.get(name):
                        found[name] = self._texts[name] = value
                elif is_bad:
                    self._held.pop(name, None)
                    self._bad[node_id.to_string()] = quality.name if quality else "without a value"
                else:
                    found[name], self._held[name] = change.value, (change.value, time.monotonic())
        if changes:
            self._say()
        if found:
            self._feed.hear_values(found)

    def _repeat(self, now_s: float) -> None:
        held = self._held.items()
        if steady := {name: value for name, (value, at_s) in held if now_s - at_s > self._repeat_s}:
            self._feed.hear_values(steady)

    def _say(self) -> None:
        self._feed.outage = ", ".join(f"{node} is {why}" for node, why in self._bad.items()) or None


async def _changes(subscription: Subscription, wait_s: float = 0.1) -> list[DataChangeEvent]:
    """The changes of one notification."""
    changes: list[DataChangeEvent] = []
    while len(changes) < MAX_QUEUED and (event := await subscription.next_event(wait_s)):
        if not isinstance(event, DataChangeEvent):
            raise ConnectionError("the server has ended the subscription")
        changes.append(event)
        wait_s = 0.001
    return changes


def _node_id(field: str, path: str) -> ua.NodeId:
    try:
        return ua.NodeId.from_string(path)
    except ua.UaError:
        raise ValueError(
            f"{field} has the path {path!r}, which is no node id, such as ns=3;s=Robot.X"
        ) from None
