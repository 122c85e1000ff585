"""`meltwatch cameras`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from meltwatch.options import ConfigFlag, settings_from
from meltwatch.terminal import JsonFlag, out, print_json


def cameras(
    producer: Annotated[
        list[Path] | None,
        typer.Option(
            help="A .cti file or its folder, instead of GENICAM_GENTL64_PATH. Repeatable."
        ),
    ] = None,
    config: ConfigFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """List the GenTL producers and the cameras that each one sees."""
    from meltwatch_stream.camera import CameraSettings, list_cameras

    settings = settings_from(config).camera
    # Nothing is waiting on this search, so give slow network cameras their full second.
    producers = list_cameras(
        CameraSettings(
            producers=tuple(producer or settings.producers),
            discovery_timeout_s=max(1, settings.discovery_timeout_s),
        )
    )
    if as_json:
        print_json({"producers": [asdict(found) for found in producers]})
        return
    for found in producers:
        out.print(str(found.path), style="bold")
        if found.problem:
            out.print(f"  failed: {found.problem}", style="red")
        elif not found.cameras:
            out.print("  no camera: check its power and cable")
        for camera in found.cameras:
            state = "" if camera.available else "  in use or out of reach"
            out.print(
                f"  genicam:{camera.serial}  {camera.vendor} {camera.model}"
                f" ({camera.transport}){state}"
            )
