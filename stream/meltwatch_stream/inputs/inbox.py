"""Inbound MQTT messages: checked, then passed on or counted as rejected."""

import logging
from collections import Counter
from collections.abc import Callable

import msgspec

from meltwatch_models.errors import InputError
from meltwatch_stream.inputs.feeds import Feed
from meltwatch_stream.messages import (
    MAX_INBOUND_BYTES,
    Command,
    LabelMessage,
    Name,
    Reply,
    Request,
)
from meltwatch_stream.mqtt.link import Inbound

_decode_label = msgspec.json.Decoder(LabelMessage).decode
_decode_command = msgspec.json.Decoder(Command).decode
log = logging.getLogger("meltwatch")


class _AnyRequest(msgspec.Struct):
    id: Name | None = None
    request: Name | None = None


class Inbox:
    def __init__(
        self,
        context: Feed,
        commands_enabled: bool,
        submit: Callable[[Request], None],
        reply: Callable[[Reply], None],
    ) -> None:
        self.rejected: Counter[str] = Counter()
        self._context, self._commands_enabled = context, commands_enabled
        self._submit, self._reply = submit, reply

    def receive(self, message: Inbound) -> None:
        if message.name == "context":
            self._context.hear(message.payload, message.retained)
        if message.name not in ("label", "command"):
            return
        try:
            self._accept(message)
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            self.rejected[message.name] += 1
            if (count := self.rejected[message.name]).bit_count() == 1:  # ever more rarely
                log.warning(
                    "ignored a `%s` message (%d so far): %.300s", message.name, count, error
                )
            if not message.retained:
                key = _request_id(message.payload)
                self._reply(Reply(id=key, ok=False, message=str(error), code="invalid"))

    def _accept(self, message: Inbound) -> None:
        if len(message.payload) > MAX_INBOUND_BYTES:
            raise InputError(f"it is over the limit of {MAX_INBOUND_BYTES} bytes")
        if message.retained:
            raise InputError("it is retained; publish it without the retain flag")
        if message.name == "label":
            self._submit(_decode_label(message.payload))
        elif not self._commands_enabled:
            raise InputError("commands over MQTT are off; set mqtt.commands = true")
        else:
            self._submit(_decode_command(message.payload))


def _request_id(payload: bytes) -> str | None:
    try:
        named = msgspec.json.decode(payload, type=_AnyRequest)
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return None
    return named.request or named.id
