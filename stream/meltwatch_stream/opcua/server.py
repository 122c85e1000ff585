"""Running the OPC UA server."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from asyncua import Server, ua

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_stream.mqtt.address import LOCAL_BROKER
from meltwatch_stream.opcua.access import Sessions, guard
from meltwatch_stream.opcua.commands import Commands
from meltwatch_stream.opcua.context import ContextRelay
from meltwatch_stream.opcua.follower import Follower
from meltwatch_stream.opcua.space import Space
from meltwatch_stream.opcua.variables import CELL, CONTEXT
from meltwatch_stream.settings import Settings
from meltwatch_stream.store.folder import DataFolder, get_state

UPDATE_S = 0.02
log = logging.getLogger("meltwatch")


class CellServer:
    """Made by `open_server`. `run` it; `stop` it from any thread, or a signal handler."""

    url: str
    admission: str
    """Who gets in, in words."""

    def __init__(
        self, space: Space, follower: Follower, context: ContextRelay, commands: Commands
    ) -> None:
        self.updates = 0
        self.headline = ""
        self._space, self._follower = space, follower
        self._context, self._commands = context, commands
        self._stopping = False

    def stop(self) -> None:
        self._stopping = True

    async def run(self) -> None:
        while not self._stopping:
            await self.update()
            await asyncio.sleep(UPDATE_S)

    async def update(self) -> None:
        known = self._follower.values()
        self._context.repeat(known.get("Monitor.Job"))
        await self._space.show(dict.fromkeys(CELL) | known)
        await self._space.show(self._commands.values())
        headline = "the monitor is online" if known["Monitor.Online"] else known["Alarm.Hint"]
        if headline != self.headline and self.updates:
            log.info("%s", headline)
        self.updates, self.headline = self.updates + 1, headline

    async def written(self, values: dict[str, Any], who: str) -> None:
        commands = {name: value for name, value in values.items() if name not in CONTEXT}
        if commands and self._commands.is_full:
            raise ua.uaerrors.BadTooManyOperations
        # One message for the request, so that x, y and z change together.
        if fields := {CONTEXT[name][0]: value for name, value in values.items() if name in CONTEXT}:
            self._context.send(fields)
        shown = self._space.shown
        for name in commands:
            self._commands.written(name, shown[name], shown | values, who)
        await self._space.show(values | self._commands.values())


@asynccontextmanager
async def open_server(settings: Settings) -> AsyncIterator[CellServer]:
    """Listen for PLCs until the block ends. Neither the broker nor the monitor need be up yet.

    >>> async with open_server(load_settings(Path("cell.toml"))) as server:  # doctest: +SKIP
    ...     await server.run()
    """
    host, port, broker = settings.opcua.host, settings.opcua.port, broker_of(settings)
    server = await _described(settings.cell)
    admission = await guard(server, settings)
    server.set_endpoint(f"opc.tcp://{f'[{host}]' if ':' in host else host}:{port}")
    async with AsyncExitStack() as stack:
        space = Space(server)
        commands = stack.enter_context(closing(Commands(settings.folder)))
        cell = CellServer(
            space,
            stack.enter_context(closing(Follower(settings, broker))),
            stack.enter_context(closing(ContextRelay(settings, broker))),
            commands,
        )
        cell.url, cell.admission = server.endpoint.geturl(), admission
        await space.build(cell.written)
        await space.show(commands.remembered())
        await cell.update()
        try:
            await stack.enter_async_context(server)
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"cannot listen on {cell.url}: {error}; change opcua.host or opcua.port"
            ) from error
        yield cell


def broker_of(settings: Settings) -> str:
    """Unless one is set, the running monitor's: the usual port may be another monitor's."""
    with suppress(MeltwatchError, OSError):
        if not settings.broker and (folder := DataFolder(settings.folder)).is_monitored:
            with folder.reading() as db:
                return str(get_state(db, "broker", LOCAL_BROKER))
    return settings.broker or LOCAL_BROKER


async def _described(cell: str) -> Server:
    server = Server(Sessions())
    server.name, server.product_uri = f"meltwatch {cell}", "urn:meltwatch"
    server.application_type = ua.ApplicationType.Server
    await server.init()
    await server.set_build_info(
        server.product_uri, "meltwatch", "meltwatch", version("meltwatch"), "", datetime.now(UTC)
    )
    return server
