"""`meltwatch doctor`."""

import typer
from rich.text import Text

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
from meltwatch.terminal import JsonFlag, out, print_json

_STYLES = {"ok": "green", "note": "yellow", "failed": "bold red"}


def doctor(
    config: ConfigFlag = None,
    source: SourceFlag = None,
    model: ModelFlag = None,
    broker: BrokerFlag = None,
    cell: CellFlag = None,
    data_dir: DataDirFlag = None,
    device: DeviceFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Check the camera, model, broker, disk and GPU, and the frame rate that this machine holds."""
    from meltwatch_stream.doctor import examine

    settings = settings_from(
        config,
        source=source,
        model=model,
        broker=broker,
        cell=cell,
        data_dir=data_dir,
        device=device,
    )
    findings = []
    for finding in examine(settings):
        findings.append(finding._asdict())
        if not as_json:
            outcome = (f"{finding.outcome:8}", _STYLES[finding.outcome])
            out.print(Text.assemble(f"{finding.check:8}", outcome, finding.text))
    if as_json:
        print_json(findings)
    raise typer.Exit(any(finding["outcome"] == "failed" for finding in findings))
