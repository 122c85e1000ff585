"""`meltwatch run`."""

import gc
from typing import TYPE_CHECKING, Annotated

import typer

from meltwatch.options import (
    BrokerFlag,
    CellFlag,
    ConfigFlag,
    DataDirFlag,
    DeviceFlag,
    ModelFlag,
    SourceFlag,
    settings_from,
)
from meltwatch.service import stop_on_signals, watchdog
from meltwatch.tables import print_structs
from meltwatch.terminal import JsonFlag, err, out

if TYPE_CHECKING:
    from meltwatch_stream.messages import Status


def run(
    config: ConfigFlag = None,
    source: SourceFlag = None,
    model: ModelFlag = None,
    broker: BrokerFlag = None,
    cell: CellFlag = None,
    data_dir: DataDirFlag = None,
    fps: Annotated[
        str | None,
        typer.Option(
            metavar="N|max", help="Replay like a camera at N frames/s, or as fast as none is lost."
        ),
    ] = None,
    loop: Annotated[int | None, typer.Option(metavar="N", help="Play a replay N times.")] = None,
    job: Annotated[
        str | None, typer.Option(metavar="NAME", help="A job that starts and ends with the run.")
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(metavar="NAME", help="The recipe to start with.")
    ] = None,
    record: Annotated[
        str | None, typer.Option(metavar="chosen|all|verdicts", help="Whose pixels are kept.")
    ] = None,
    device: DeviceFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Judge every frame of a camera or a replay, and publish the verdicts over MQTT."""
    from meltwatch_stream.running import open_monitor

    settings = settings_from(
        config,
        source=source,
        model=model,
        broker=broker,
        cell=cell,
        data_dir=data_dir,
        fps=fps,
        loop=loop,
        job=job,
        recipe=recipe,
        device=device,
        recording={"mode": record} if record else None,
    )
    with open_monitor(settings) as monitor:
        stop_on_signals(monitor.stop)
        status = monitor.status
        judge = (
            f"model {status.model} on {status.device}"
            if status.model
            else "no model, so no verdicts"
        )
        err.print(f"Run {monitor.run_id}: {settings.source}, {judge}")
        err.print(f"{'Broker' if settings.broker else 'Embedded broker'}: {monitor.broker_url}")
        err.print(f"Topics: {settings.mqtt.prefix}/{settings.cell}/#")
        err.print(f"Metrics: {monitor.metrics_url}/metrics")
        err.print(f"Data folder: {settings.folder}")
        gc.freeze()  # a full collection over the imported modules would stall the loop for 20 ms
        with watchdog(lambda: (monitor.status.t_us, _headline(monitor.status))):
            status = monitor.run()
    if as_json:
        print_structs(status)
    elif frames := status.frames:
        verdicts = ", ".join(f"{count} {name}" for name, count in frames.verdicts.items())
        lost = ", ".join(f"{count} lost ({cause})" for cause, count in frames.lost.items() if count)
        out.print(
            f"{frames.seen} frames: {verdicts}, {lost or '0 lost'}, "
            f"{frames.unpublished} unpublished"
        )
        if (recording := status.recording) and (dropped := sum(recording.dropped.values())):
            out.print(f"{dropped} recordings dropped: {recording.problem or 'too many at once'}")


def _headline(status: "Status") -> str:
    return "; ".join([f"{status.state}, {status.fps:g} frames/s", *status.faults])
