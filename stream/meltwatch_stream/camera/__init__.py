"""GenICam cameras, through any GenTL producer."""

from typing import TYPE_CHECKING

from meltwatch_stream import lazy
from meltwatch_stream.camera.settings import CameraSettings, Region

__all__ = ["Camera", "CameraSettings", "CameraSource", "Producer", "Region", "list_cameras"]

if TYPE_CHECKING:
    from meltwatch_stream.camera.discovery import Camera, Producer, list_cameras
    from meltwatch_stream.camera.source import CameraSource
else:
    __getattr__ = lazy.exports(
        __name__,
        {
            "Camera": "discovery",
            "CameraSource": "source",
            "Producer": "discovery",
            "list_cameras": "discovery",
        },
    )
