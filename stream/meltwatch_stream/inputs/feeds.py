"""One sender's messages on their way to becoming context, with a record of how that went."""

import difflib
import logging
import math
import time
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import jmespath
import msgspec
from jmespath.exceptions import JMESPathError
from msgspec.structs import replace

from meltwatch_models.errors import InputError
from meltwatch_stream.clock import now_us
from meltwatch_stream.inputs.settings import InputSettings
from meltwatch_stream.inputs.values import converter, is_text
from meltwatch_stream.messages import MAX_INBOUND_BYTES, ContextMessage, InputReport

MAX_AHEAD_S = 5
MAX_QUEUED = 20_000
TROUBLE_S = 10.0
"""How long a faulty message remains a problem."""
_NEVER_AFTER_S = 5.0
_OLDEST_REPEAT_S = 365 * 86_400
_SHOWN = 300
_UNITS = {"seconds": 1e6, "milliseconds": 1e3, "nanoseconds": 1e-3}
_KNOWN = frozenset(ContextMessage.__struct_fields__)
_UNREADABLE = msgspec.MsgspecError, ValueError, RecursionError
log = logging.getLogger("meltwatch")


class Arrival(NamedTuple):
    feed: "Feed"
    message: ContextMessage
    arrived_us: int


class Feed:
    """The `context` topic. One thread calls `hear`; any may ask for a `report`."""

    def __init__(self, name: str, stale_s: float, arrivals: deque[Arrival]) -> None:
        self.name, self.stale_s = name, stale_s
        self.messages = self.rejected = 0
        self.outage: str | None = None
        """Why nothing can arrive."""
        self._arrivals = arrivals
        self._sample = b""
        self._values: dict[str, Any] = {}
        self._unmatched: dict[str, str] = {}
        self._first_s = math.inf
        self._heard_s = self._fault_s = self._clock_s = -math.inf
        self._fault = self._clock = ""

    def hear(self, payload: bytes, retained: bool = False) -> None:
        self._count(payload)
        try:
            if len(payload) > MAX_INBOUND_BYTES:
                raise InputError(f"it is over the limit of {MAX_INBOUND_BYTES} bytes")
            if message := self._read(payload):
                self._pass_on(message, retained)
        except _UNREADABLE as error:
            self.reject(f"a message was ignored: {error}", lasting=not retained)

    def reject(self, why: str, lasting: bool = True) -> None:
        self.rejected += 1
        if lasting:
            self._fault, self._fault_s = why[:_SHOWN], time.monotonic()
        elif self.rejected == 1:  # no alarm will say it
            log.warning("the input %s: %.300s", self.name, why)

    def problem(self, patience_s: float = _NEVER_AFTER_S) -> str | None:
        """The worst of what is wrong now. A path has `patience_s` to match a message."""
        now_s = time.monotonic()
        if self.outage:
            return self.outage
        if now_s - self._clock_s < TROUBLE_S:
            return self._clock
        if now_s - self._fault_s < TROUBLE_S:
            return self._fault
        if self._unmatched and self._heard_s - self._first_s >= patience_s:
            paths = [f"{path} (for {name})" for name, path in self._unmatched.copy().items()]
            return f"no message so far has had {', '.join(paths)}"
        return None

    def report(self, patience_s: float = _NEVER_AFTER_S) -> InputReport:
        age_s = round(time.monotonic() - self._heard_s, 1) if self.messages else None
        return InputReport(
            self.name, self.messages, self.rejected, age_s, self._sample.decode(errors="replace"),
            self._values.copy(), list(self._unmatched.copy()), self.problem(patience_s),
        )  # fmt: skip

    def _count(self, payload: bytes) -> None:
        self._sample, self._heard_s = payload[:_SHOWN], time.monotonic()
        self._first_s = min(self._first_s, self._heard_s)
        self.messages += 1

    def _read(self, payload: bytes) -> ContextMessage | None:
        fields = msgspec.json.decode(payload, type=dict[str, Any])
        # Lax, since PLCs write 1 for true and 3.0 for a layer.
        message = msgspec.convert(fields, ContextMessage, strict=False)
        if not _KNOWN.issuperset(fields):
            stranger = next(name for name in fields if name not in _KNOWN)[:50]
            fields = {name: value for name, value in fields.items() if name in _KNOWN}
            if fields.keys() <= {"v", "t_us"}:
                nearest = difflib.get_close_matches(stranger.lower(), _KNOWN - {"v"}, 1, 0)[0]
                raise InputError(
                    f"it has no context field; write {nearest} for {stranger!r}, or map the "
                    "sender's own topic under [[inputs]]"
                )
        self._values.update({name: getattr(message, name) for name in fields})
        return message

    def _pass_on(self, message: ContextMessage, retained: bool = False) -> None:
        arrived_us = now_us()
        ahead_s = math.nan if message.t_us is None else (message.t_us - arrived_us) / 1e6
        on_time = -min(self.stale_s, MAX_AHEAD_S) <= ahead_s <= MAX_AHEAD_S
        if retained and not -self.stale_s <= ahead_s <= MAX_AHEAD_S:
            raise InputError("it is retained, and has no recent t_us to show that it still holds")
        is_old_news = retained or (message.repeat and -_OLDEST_REPEAT_S < ahead_s < 0)
        if message.t_us is not None and not on_time and not is_old_news:
            self._clock, self._clock_s = _clock_fault(message.t_us, arrived_us), time.monotonic()
            message = replace(message, t_us=None)
        if len(self._arrivals) >= MAX_QUEUED:
            raise InputError(f"{MAX_QUEUED} messages already wait for the monitor")
        self._arrivals.append(Arrival(self, message, arrived_us))


class MappedFeed(Feed):
    """One table of `[[inputs]]`. A value that does not fit costs only its own field."""

    def __init__(self, settings: InputSettings, stale_s: float, arrivals: deque[Arrival]) -> None:
        name = settings.topic or settings.opcua or ""
        super().__init__(name, settings.stale_s or stale_s, arrivals)
        self.settings, paths = settings, settings.paths
        self._paths = {name: each.path for name, each in paths.items()}
        self._unmatched = self._paths.copy()
        self._converters = {name: converter(name, each) for name, each in paths.items()}
        in_json = self._paths if settings.topic else {}
        self._searches = {name: jmespath.compile(path).search for name, path in in_json.items()}

    def hear_values(self, found: Mapping[str, Any]) -> None:
        """Take values that a server has given, by their field."""
        self._count(", ".join(f"{self._paths[name]} = {found[name]!r}" for name in found).encode())
        try:
            self._pass_on(self._message(found))
        except InputError as error:
            self.reject(f"a change was ignored: {error}")

    def _read(self, payload: bytes) -> ContextMessage | None:
        try:
            document = msgspec.json.decode(payload.rstrip(b"\0"))
        except _UNREADABLE:
            document = _text(payload)
        found = {}
        for name, search in self._searches.items():
            try:
                value = search(document)
                if is_text(name) and not isinstance(value, str):
                    if self._paths[name] == "@" and isinstance(value, int | float):
                        value = _text(payload)  # the job 1.10 is not 1.1
                    elif value is None and b"null" in payload:  # JMESPath's null is also "absent"
                        value = search(_nulls_as_empty(document))
            except (JMESPathError, TypeError, ArithmeticError):  # such as avg() of nothing
                continue
            if value is not None:
                found[name] = value
        if not found.keys() - {"t_us"}:
            if self._values.keys() - {"t_us"}:
                return None  # the topic carries other things too
            raise InputError(f"it has none of {', '.join(self._paths.values())}")
        return self._message(found)

    def _message(self, found: Mapping[str, Any]) -> ContextMessage:
        fields: dict[str, Any] = {}
        for name, given in found.items():
            self._unmatched.pop(name, None)
            try:
                value = self._values[name] = self._converters[name](given)
            except ValueError as error:
                self.reject(f"{self._paths[name]} is {given!r:.80}, but {name} needs {error}")
                continue
            if name.startswith("signals."):
                fields.setdefault("signals", {})[name.removeprefix("signals.")] = value
            else:
                fields[name] = value
        return ContextMessage(**fields)


def _text(payload: bytes) -> str:
    try:
        return payload.decode("utf-8-sig")
    except UnicodeDecodeError:
        return payload.decode("latin-1")  # as a PLC's STRING is


def _nulls_as_empty(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _nulls_as_empty(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_nulls_as_empty, value))
    return "" if value is None else value


def _clock_fault(t_us: float, arrived_us: int) -> str:
    ahead_s = (t_us - arrived_us) / 1e6
    cause = (
        f"is {abs(ahead_s):,.0f} s {'ahead' if ahead_s > 0 else 'behind'}; set the sender's clock"
    )
    for unit, factor in _UNITS.items():
        if 0.9 < t_us * factor / arrived_us < 1.1:
            cause = f"is in {unit}, not in microseconds; correct it, or its unit under [[inputs]]"
    return f"its t_us {cause}. Its messages take effect when they arrive"
