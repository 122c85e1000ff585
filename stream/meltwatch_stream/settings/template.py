"""The commented settings file, made from the schema so that the two cannot differ."""

import json
import textwrap
from collections.abc import Iterator

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from meltwatch_stream.settings.schema import Settings

_HEAD = """\
# meltwatch settings. Remove the # before a setting to change it.
# Paths count from this file's folder; on Windows write them in single quotes.
# Flags and MELTWATCH_SECTION__NAME variables override this file.
"""
_RECIPE = """
## A recipe has its own model and threshold. Its camera and pool settings lie over those above.
# [recipes.thin-wall]
# model = "thin-wall.onnx"
# threshold = 0.4
# camera.exposure_us = 150
# pool.width = [1.2, 1.8]

## Equipment that speaks its own format: a topic, or opcua = "opc.tcp://plc:4840" with node ids.
# [[inputs]]
# topic = "robot7/pose"
# x_mm = { path = "tcp.X", scale = 1000 }
# signals.photodiode = "pd[0]"
"""


def settings_template() -> str:
    """A settings file with every setting commented out, at its default or an example."""
    lines = [_HEAD, *_entries(Settings)]
    for name, field in Settings.model_fields.items():
        if isinstance(field.default, BaseModel):
            section = type(field.default)
            summary = (section.__doc__ or "").strip().splitlines()[0]
            lines += ["", f"[{name}]", f"## {summary}", "", *_entries(section)]
    return "\n".join(lines) + _RECIPE


def _entries(section: type[BaseModel]) -> Iterator[str]:
    for name, field in section.model_fields.items():
        if isinstance(field.default, BaseModel) or name in ("recipes", "inputs", "password"):
            continue
        value = field.examples[0] if field.examples else field.get_default()
        yield from textwrap.wrap(
            field.description or "", 100, initial_indent="## ", subsequent_indent="## "
        )
        yield f"# {name} = {_toml(to_jsonable_python(value))}\n"


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value)
