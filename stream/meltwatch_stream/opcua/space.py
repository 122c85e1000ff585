"""The variables as OPC UA nodes."""

from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, TypeAlias

import msgspec
from asyncua import Server, ua
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.address_space import AttributeService

from meltwatch_stream.opcua import context
from meltwatch_stream.opcua.access import OpcUaUser
from meltwatch_stream.opcua.variables import CONTEXT, INPUTS, NAMESPACE, OUTPUTS

Written: TypeAlias = Callable[[dict[str, Any], str], Awaitable[None]]
"""Takes one request's values by name, and who wrote them."""

_VARIABLES = OUTPUTS | INPUTS
_TEXT = Annotated[str, msgspec.Meta(max_length=200)]
_TYPES: dict[str, Any] = {"Boolean": bool, "Int32": int, "Double": float, "String": _TEXT}
_BLANK = {"Boolean": False, "String": "", "Double": 0.0}


class Space:
    def __init__(self, server: Server) -> None:
        self.shown: dict[str, Any] = {}
        self._server = server
        self._nodes: dict[str, ua.NodeId] = {}

    async def build(self, written: Written) -> None:
        index = ua.Int16(await self._server.register_namespace(NAMESPACE))

        def named(name: str) -> tuple[ua.NodeId, ua.QualifiedName]:
            return ua.NodeId(ua.String(name), index), ua.QualifiedName(name.split(".")[-1], index)

        cell = await self._server.nodes.objects.add_object(*named("Meltwatch"))
        groups = dict.fromkeys(name.split(".")[0] for name in _VARIABLES)
        folders = {group: await cell.add_folder(*named(group)) for group in groups}
        for name, variable in _VARIABLES.items():
            self.shown[name] = _BLANK.get(variable.type, 0)
            node = await folders[name.split(".")[0]].add_variable(
                *named(name), self.shown[name], ua.VariantType[variable.type]
            )
            meaning = ua.DataValue(ua.Variant(ua.LocalizedText(variable.meaning)))
            await node.write_attribute(ua.AttributeIds.Description, meaning)
            await node.set_writable(name in INPUTS)
            self._nodes[name] = node.nodeid
        inputs = {self._nodes[name]: name for name in INPUTS}
        self._server.iserver.attribute_service = _Writes(self._server, inputs, written)

    async def show(self, values: Mapping[str, Any]) -> None:
        """Set the variables that have changed. None is shown as bad quality."""
        for name, value in values.items():
            if value == self.shown[name]:
                continue
            self.shown[name], kind = value, _VARIABLES[name].type
            if value is None:
                variant, status = ua.Variant(), ua.StatusCodes.BadNoData
            else:
                wrapped = value % 2**32 if kind == "UInt32" else value
                variant, status = ua.Variant(wrapped, ua.VariantType[kind]), ua.StatusCodes.Good
            now: Any = datetime.now(UTC)
            await self._server.write_attribute_value(
                self._nodes[name], ua.DataValue(variant, _code(status), now, now)
            )


class _Writes(AttributeService):
    """Checks each written value, and takes any numeric type that holds it: PLCs have many."""

    def __init__(self, server: Server, inputs: Mapping[ua.NodeId, str], written: Written) -> None:
        super().__init__(server.iserver.aspace)
        self._inputs, self._written = inputs, written

    async def write(self, params: ua.WriteParameters, user: User) -> list[ua.StatusCode]:  # type: ignore[override]
        if user.role == UserRole.Admin:  # the server itself
            return await super().write(params, user)
        may_write = isinstance(user, OpcUaUser) and user.may_write
        accepted: dict[str, Any] = {}
        results = [
            self._check(each, accepted) if may_write else ua.StatusCodes.BadUserAccessDenied
            for each in params.NodesToWrite
        ]
        if accepted:
            await self._written(accepted, str(user.name))
        return [_code(each) for each in results]

    def _check(self, write: ua.WriteValue, accepted: dict[str, Any]) -> int:
        name = self._inputs.get(write.NodeId)
        if write.NodeId not in self._aspace:
            return ua.StatusCodes.BadNodeIdUnknown
        if name is None or write.AttributeId != ua.AttributeIds.Value or write.IndexRange:
            return ua.StatusCodes.BadNotWritable
        variant, kind = write.Value.Value or ua.Variant(), INPUTS[name].type
        is_text = variant.VariantType == ua.VariantType.String
        if variant.is_array or is_text != (kind == "String"):
            return ua.StatusCodes.BadTypeMismatch
        raw = (variant.Value or "").strip(" \0") if is_text else variant.Value  # PLCs pad text
        try:
            value = msgspec.convert(raw, _TYPES[kind], strict=False)
        except msgspec.ValidationError:
            return ua.StatusCodes.BadOutOfRange
        if name in CONTEXT and not context.is_valid(CONTEXT[name][0], value):
            return ua.StatusCodes.BadOutOfRange
        accepted[name] = value
        return ua.StatusCodes.Good


def _code(status: int) -> ua.StatusCode:
    return ua.StatusCode(ua.UInt32(status))
