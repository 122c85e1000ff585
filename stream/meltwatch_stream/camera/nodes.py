"""Reading and writing a camera's GenICam nodes, so that no value is silently different."""

import difflib
from contextlib import suppress
from typing import Any

from meltwatch_models.errors import InputError
from meltwatch_models.info import NodeValue
from meltwatch_stream.camera.library import genapi, reason

ROUNDING = 0.01
"""A camera may round a number by this share, which is noted. More is an error."""

OTHER_NAMES = {
    "ExposureTime": ("ExposureTimeAbs",),
    "Gain": ("GainAbs",),
    "AcquisitionFrameRate": ("AcquisitionFrameRateAbs",),
    "AcquisitionFrameRateEnable": ("AcquisitionFrameRateEnabled",),
    "ResultingFrameRate": (
        "AcquisitionResultingFrameRate",
        "ResultingFrameRateAbs",
        "CurrentAcquisitionFrameRate",
    ),
}
VALUED = genapi.IInteger, genapi.IFloat, genapi.IBoolean, genapi.IEnumeration, genapi.IString


class Nodes:
    """Nodes go by name, and none is kept: touching one after its camera has closed crashes."""

    def __init__(self, node_map: Any) -> None:
        self._map = node_map
        self._before: list[tuple[str, NodeValue]] = []
        self._wanted: dict[tuple[str, str], NodeValue] = {}

    def find(self, name: str) -> Any:
        """The node, under its standard name or another, or None. A category is only a heading."""
        for spelling in (name, *OTHER_NAMES.get(name, ())):
            if self._map.has_node(spelling):
                node = self._map.get_node(spelling)
                if genapi.is_implemented(node) and not isinstance(node, genapi.ICategory):
                    return node
        return None

    def read(self, name: str) -> Any:
        """The value in the camera now, or None if it has none."""
        node = self.find(name)
        if not isinstance(node, VALUED) or not genapi.is_readable(node):
            return None
        return node.get_value(False, True)  # no range check, no cache

    def prepare(self, name: str, value: NodeValue) -> None:
        """Clear the way for a setting, on cameras that have this node and value."""
        node = self.find(name)
        if node is not None and genapi.is_writable(node) and _objection(node, value) is None:
            with suppress(genapi.GenericException):
                self._write(name, value)

    def set(self, setting: str, name: str, value: NodeValue) -> None:
        """Write what the user asked for. `setting` is their name for it."""
        node = self.find(name)
        if node is None:
            objection: str | None = f"has no {name} node{self._nearest(name)}"
        elif isinstance(node, genapi.ICommand | genapi.IPort):
            objection = self._run(node, value)
        elif not genapi.is_writable(node):
            fixed = self.read(name) == value
            objection = None if fixed else f"does not let {name} be changed in its present mode"
        elif (objection := _objection(node, value)) is None:
            try:
                self._write(name, value)
            except genapi.GenericException as error:
                objection = f"refused it: {reason(error)}"
            self._wanted[setting, name] = value
        if objection:
            raise InputError(f"camera.{setting} is {_show(value)}, but this camera {objection}")

    def verify(self) -> list[str]:
        """Read back all that was set, since one node can change another. Returns roundings."""
        notes = []
        for (setting, name), wanted in self._wanted.items():
            found = self.read(name)
            numbers = isinstance(found, float) and isinstance(wanted, int | float)
            off = abs(found - wanted) / max(abs(found), 1) if numbers else float(found != wanted)
            text = f"camera.{setting} is {_show(wanted)}, but this camera made it {_show(found)}"
            if found is not None and off > ROUNDING:
                raise InputError(f"{text}; set that, or change the settings that limit it")
            if found is not None and off > 1e-6:
                notes.append(text)
        return notes

    def undo(self) -> None:
        """Put back what was there. The reverse order passes through valid states only."""
        self._wanted.clear()
        while self._before:
            name, value = self._before.pop()
            with suppress(genapi.OutOfRangeException, genapi.AccessException):
                self.find(name).value = value

    def _write(self, name: str, value: NodeValue) -> None:
        before = self.read(name)
        if before == value:
            return
        node = self.find(name)
        node.value = float(value) if isinstance(node, genapi.IFloat) else value
        if before is not None:
            self._before.append((name, before))
        if name.endswith("Selector"):
            # The nodes of this family now show another entry, so they cannot be read back.
            family = name.removesuffix("Selector")
            self._wanted = {
                key: wanted for key, wanted in self._wanted.items() if not key[1].startswith(family)
            }

    @staticmethod
    def _run(node: Any, value: NodeValue) -> str | None:
        if not isinstance(node, genapi.ICommand):
            return "has no value under that name"
        if value is not True:
            return "takes only true for a command"
        if not genapi.is_writable(node):
            return "cannot run that command in its present mode"
        node.execute()
        return None

    def _nearest(self, name: str) -> str:
        names = [node.node.name for node in self._map.nodes if node.node.is_feature()]
        names = [each for each in names if self.find(each) is not None]
        close = difflib.get_close_matches(name, names, 1)
        return f"; the nearest is {close[0]}" if close else ""


def _objection(node: Any, value: NodeValue) -> str | None:
    """What the node allows, if that is not `value`."""
    if isinstance(node, genapi.IEnumeration):
        return None if value in node.symbolics else f"allows {', '.join(node.symbolics)}"
    if isinstance(node, genapi.IBoolean):
        return None if isinstance(value, bool) else "allows true or false"
    if isinstance(node, genapi.IString):
        return None if isinstance(value, str) else "needs text"
    if not isinstance(node, genapi.IInteger | genapi.IFloat):
        return "has raw bytes there, which cannot be set"
    span = f"allows {_show(node.min)} to {_show(node.max)}"
    if isinstance(node, genapi.IFloat):
        fits = type(value) in (int, float) and node.min <= value <= node.max
        return None if fits else span
    if node.inc_mode == genapi.EIncMode.listIncrement:
        valid = node.list_of_valid_values
        fits = type(value) is int and value in valid
        return None if fits else f"allows {', '.join(map(str, valid))}"
    steps, span = range(node.min, node.max + 1, node.inc), f"{span} in steps of {node.inc}"
    if type(value) is not int or not steps[0] <= value <= steps[-1]:
        return span
    below = value - (value - steps.start) % steps.step
    return None if below == value else f"{span}; use {below} or {below + steps.step}"


def _show(value: NodeValue | None) -> str:
    if isinstance(value, float):
        return f"{value:.8g}"
    return str(value).lower() if isinstance(value, bool) else str(value)
