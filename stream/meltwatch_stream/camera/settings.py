"""What can be set about a camera."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

FREE_RUNNING = "off"


class Region(BaseModel):
    """A part of the sensor, in pixels."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    x: int = Field(0, ge=0, description="The left edge.")
    y: int = Field(0, ge=0, description="The top edge.")
    width: int = Field(gt=0, description="The width.")
    height: int = Field(gt=0, description="The height.")


class CameraSettings(BaseModel):
    """The camera. Whatever is left out stays as the camera has it."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    producers: tuple[Path, ...] = Field(
        (),
        description="GenTL producers: .cti files or their folders. Else GENICAM_GENTL64_PATH.",
        examples=[["/opt/camera/lib/producer.cti"]],
    )
    serial: str | None = Field(
        None,
        min_length=1,
        description="Which camera; needed when there are several.",
        examples=["40012345"],
    )
    exposure_us: float | None = Field(
        None, gt=0, description="Exposure time. Turns automatic exposure off.", examples=[200]
    )
    gain_db: float | None = Field(None, description="Gain. Turns automatic gain off.", examples=[0])
    region: Region | None = Field(
        None,
        description="The part of the sensor to read: x, y, width and height in pixels.",
        examples=[{"x": 0, "y": 0, "width": 256, "height": 256}],
    )
    fps: float | None = Field(
        None, gt=0, description="Frames per second, when free-running.", examples=[1000]
    )
    pixel_format: str | None = Field(
        None, description="Such as Mono8, Mono12p or BayerRG8.", examples=["Mono12"]
    )
    trigger: str | None = Field(
        None,
        description='The input that starts each frame, such as "Line0", or "off".',
        examples=["off"],
    )
    nodes: dict[str, bool | int | float | str] = Field(
        {},
        description="Any other GenICam nodes, written in this order; true runs a command.",
        examples=[{"BinningHorizontal": 2}],
    )
    timestamps: bool = Field(
        True, description="Time frames by the camera's clock; false takes their arrival."
    )
    buffer_mb: float = Field(
        128, ge=1, le=65_536, description="The most memory for frames that are waiting."
    )
    silence_timeout_s: float | None = Field(
        None,
        ge=0.05,
        description="No frame for this long is a fault. Else 1 s or 3 frames; never if triggered.",
        examples=[5],
    )
    discovery_timeout_s: float = Field(
        0.3, ge=0.01, le=10, description="How long each network interface may look for cameras."
    )

    @model_validator(mode="after")
    def _one_pace(self) -> Self:
        if self.fps and self.trigger and self.trigger.lower() != FREE_RUNNING:
            raise ValueError("the trigger sets the frame rate; remove fps or trigger")
        return self
