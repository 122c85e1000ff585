"""`meltwatch watch`."""

import time
from typing import Annotated

import typer

from meltwatch.options import BrokerFlag, CellFlag, ConfigFlag, DurationFlag, settings_from
from meltwatch.terminal import err, out


def watch(
    config: ConfigFlag = None,
    broker: BrokerFlag = None,
    cell: CellFlag = None,
    duration: DurationFlag = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each message as a line of JSON.")
    ] = False,
) -> None:
    """Show the verdicts, alarms and `seq` gaps of one cell, or of all."""
    from meltwatch.watching import show
    from meltwatch_stream.mqtt.address import LOCAL_BROKER
    from meltwatch_stream.mqtt.subscription import ALL_CELLS, Subscription

    settings = settings_from(config, broker=broker, cell=cell)
    cells = settings.cell if "cell" in settings.model_fields_set else ALL_CELLS
    with Subscription(settings.broker or LOCAL_BROKER, settings.mqtt, cells) as subscription:
        subscription.wait()
        err.print(f"Watching {settings.mqtt.prefix}/{cells} at {subscription.address}")
        end_s = time.monotonic() + (duration or float("inf"))
        views = show(subscription, out, lambda: time.monotonic() < end_s, as_json)
    for name, view in views.items():
        (err if as_json else out).print(f"{name}: {view.summary()}")
