"""`meltwatch opcua`."""

import logging
from importlib.util import find_spec

from meltwatch.options import BrokerFlag, CellFlag, ConfigFlag, DataDirFlag, settings_from
from meltwatch.service import stop_on_signals, watchdog
from meltwatch.terminal import err
from meltwatch_models.errors import MeltwatchError


def opcua(
    config: ConfigFlag = None,
    broker: BrokerFlag = None,
    cell: CellFlag = None,
    data_dir: DataDirFlag = None,
) -> None:
    """Serve a running monitor's verdicts and alarms to a PLC, over OPC UA."""
    if find_spec("asyncua") is None:
        raise MeltwatchError(
            'OPC UA needs the extra `opcua`; in the checkout, run: pip install ".[opcua]"'
        )
    import asyncio

    from meltwatch_stream.opcua.server import open_server

    settings = settings_from(config, broker=broker, cell=cell, data_dir=data_dir)
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # it logs each refusal as an error

    async def serve() -> None:
        async with open_server(settings) as server:
            stop_on_signals(server.stop)
            err.print(f"Cell {settings.cell} over OPC UA: {server.url}")
            err.print(server.admission)
            with watchdog(lambda: (server.updates, server.headline)):
                await server.run()

    asyncio.run(serve())
