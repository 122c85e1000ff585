"""What a model file says about itself."""

from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from meltwatch_models.drift import DriftReference
from meltwatch_models.preparation import Preparation

FORMAT_VERSION = 1
METADATA_KEY = "meltwatch"
CAPTURE_FILE = "capture.json"

NodeValue: TypeAlias = bool | int | float | str


class Capture(BaseModel):
    """How frames were taken. A folder of frames may state it in a `capture.json`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    simulated: bool = False
    fps: float | None = Field(None, gt=0)
    camera: dict[str, NodeValue] = Field(
        {}, description="The GenICam nodes that shape the picture, such as ExposureTime."
    )


class ModelInfo(BaseModel):
    """The metadata of a model file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: int = FORMAT_VERSION
    classes: tuple[str, ...] = Field(
        min_length=1, description="The good class, then the kinds of defect."
    )
    score_kind: Literal["probability", "novelty"]
    preparation: Preparation
    pixel_type: Literal["uint8", "uint16", "float32"]
    peak_range: tuple[float, float] = Field(
        description="The lowest and highest peak value of the prepared training frames."
    )
    capture: Capture = Capture()
    threshold: float = Field(description="A frame is a defect when score >= threshold.")
    false_alarm_rate: float = Field(
        ge=0, le=1, description="The share of unseen good frames expected to be flagged."
    )
    novelty_threshold: float | None = Field(
        None, description="A frame is novel when novelty >= novelty_threshold."
    )
    drift: DriftReference
    card: dict[str, JsonValue] = Field(
        description="Data fingerprint, groups, resolved settings, seed and validation figures."
    )
