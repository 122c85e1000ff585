"""The `[[inputs]]` tables: where equipment speaks its own format, and what its values mean."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import BaseModel, ConfigDict, Field, create_model, field_validator, model_validator

from meltwatch_stream.inputs.context import FIELDS
from meltwatch_stream.messages import MAX_SIGNALS, PART_FIELDS

MAX_INPUTS = 64
_MAPPED = FIELDS + PART_FIELDS
_STRICT = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
_LOGIN = ("username", "password_file", "cert_file", "key_file", "server_cert_file")


class ValuePath(BaseModel):
    """Where a value is, and `scale` × value + `offset`. A bare string is the path."""

    model_config = _STRICT
    path: str = Field(min_length=1, max_length=500)
    scale: float = 1
    offset: float = 0

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: object) -> object:
        return {"path": given} if isinstance(given, str) else given


class TimePath(ValuePath):
    """Unix time in `unit`, or a text in ISO 8601."""

    unit: Literal["s", "ms", "us", "ns"] = "us"


_PATHS: dict[str, Any] = dict.fromkeys(_MAPPED, (ValuePath | None, None))
_ContextPaths: Any = create_model("_ContextPaths", __config__=_STRICT, **_PATHS)


class InputSettings(_ContextPaths):
    """One MQTT topic or OPC UA server, with a path for each context field that it gives."""

    topic: str | None = Field(None, min_length=1, max_length=500)
    opcua: str | None = None
    stale_s: float | None = Field(None, gt=0, le=10**6)
    t_us: TimePath | None = None
    signals: dict[Annotated[str, Field(min_length=1, max_length=200)], ValuePath] = Field({})
    username: str | None = None
    password_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    server_cert_file: Path | None = None

    @property
    def paths(self) -> dict[str, ValuePath]:
        """By the field that each gives, such as `x_mm` or `signals.photodiode`."""
        fields = {name: path for name in ("t_us", *_MAPPED) if (path := getattr(self, name))}
        return fields | {f"signals.{name}": path for name, path in self.signals.items()}

    @field_validator("topic")
    @classmethod
    def _topic_filter(cls, topic: str | None) -> str | None:
        *levels, last = (topic or "").split("/")
        plain = [each for each in (*levels, "" if last == "#" else last) if each != "+"]
        if set("".join(plain)) & set("+#") or not "".join(plain).isprintable():
            raise ValueError("+ must stand for a whole level, and # for the last")
        return topic

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.topic is None) == (self.opcua is None):
            raise ValueError('needs either topic = "robot7/pose" or opcua = "opc.tcp://plc:4840"')
        if not self.paths.keys() - {"t_us"}:
            raise ValueError('maps nothing; add a field, such as x_mm = "tcp.X"')
        if self.opcua is None:
            self._check_topic()
        else:
            self._check_server(self.opcua)
        return self

    def _check_topic(self) -> None:
        if given := [name for name in _LOGIN if getattr(self, name)]:
            raise ValueError(f"has {given[0]}, which is for opcua; topics use the [mqtt] account")
        for name, each in self.paths.items():
            try:
                jmespath.compile(each.path)
            except JMESPathError:
                raise ValueError(
                    f"has the path {each.path!r} for {name}, which is not JMESPath; write tcp.X, "
                    """pd[0], @ for a bare value, or '"tool-x"' for a name with other signs"""
                ) from None

    def _check_server(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme != "opc.tcp" or not parts.hostname or not parts.port or "@" in url:
            raise ValueError("needs opcua as opc.tcp://HOST:PORT, without a name or password")
        if self.t_us:
            raise ValueError("has t_us, but OPC UA values take effect when they arrive")
        if 0 < sum(map(bool, (self.cert_file, self.key_file, self.server_cert_file))) < 3:
            raise ValueError("needs all of cert_file, key_file and server_cert_file, or none")
        if self.password_file and not (self.username and self.cert_file):
            raise ValueError("needs username and the certificates, to send a password")


def within_signal_limit(inputs: tuple[InputSettings, ...]) -> tuple[InputSettings, ...]:
    if len(names := {name for each in inputs for name in each.signals}) > MAX_SIGNALS:
        raise ValueError(f"name {len(names)} signals, but the limit is {MAX_SIGNALS}")
    return inputs
