"""Turning what equipment sends into the values of context fields."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any, get_args, get_type_hints

from meltwatch_stream.inputs.context import bare
from meltwatch_stream.inputs.settings import TimePath, ValuePath
from meltwatch_stream.messages import PART_FIELDS, Context

_US_PER = {"s": 1e6, "ms": 1e3, "us": 1, "ns": 1e-3}
_SWITCH = {"true": 1, "on": 1, "false": 0, "off": 0}
_KINDS = {name: get_args(kind)[:1] for name, kind in get_type_hints(Context).items()}


def is_text(field: str) -> bool:
    return _KINDS.get(field) == (str,) or field in PART_FIELDS


def converter(field: str, path: ValuePath) -> Callable[[Any], object]:
    """Its `ValueError` says what the value should have been."""
    if isinstance(path, TimePath):
        return partial(_time, path)
    if is_text(field):
        return _text
    by_kind = {(int,): _ordinal, (bool,): _switch}
    return partial(by_kind.get(_KINDS.get(field, ()), _reading), path)


def _number(path: ValuePath, value: Any) -> float:
    if isinstance(value, str):
        text = (bare(value) or "").lower()
        value = _SWITCH.get(text, text)
    try:
        return float(value) * path.scale + path.offset
    except (TypeError, ValueError, OverflowError):
        raise ValueError("a number") from None


def _reading(path: ValuePath, value: Any) -> float:
    if not abs(number := _number(path, value)) <= 1e9:
        raise ValueError("a number within ±1e9")
    is_scaled = path.scale != 1 or path.offset
    return float(f"{number:.12g}") if is_scaled else number  # 0.0123 × 1000 is not quite 12.3


def _ordinal(path: ValuePath, value: Any) -> int:
    if not (number := _reading(path, value)).is_integer():
        raise ValueError("a whole number")
    return int(number)


def _switch(path: ValuePath, value: Any) -> bool:
    return _reading(path, value) > 0


def _text(value: Any) -> str | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int) or isinstance(value, bool):
        raise ValueError("a text or a whole number")
    if len(text := bare(str(value)) or "") > 200:
        raise ValueError("a text of up to 200 characters")
    # A server may send Latin-1 where UTF-8 is due, which no message could then hold.
    return text.encode(errors="replace").decode() or None


def _time(path: TimePath, value: Any) -> float:
    if not (isinstance(value, str) and ":" in value):
        return _number(path, value) * _US_PER[path.unit]
    try:
        return round(datetime.fromisoformat(value).timestamp() * 1e6)
    except (ValueError, OverflowError, OSError):
        raise ValueError("a Unix time or a date in ISO 8601") from None
