"""What a model file says about itself."""

from pathlib import Path
from typing import Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from meltwatch_models.drift import DriftReference
from meltwatch_models.errors import InputError
from meltwatch_models.formats.palettes import Palette
from meltwatch_models.preparation import Preparation
from meltwatch_models.view import ViewChange, ViewReference

FORMAT_VERSION = 2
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
    palette: Palette | None = Field(None, description="The colour bar of false-colour frames.")

    @classmethod
    def beside(cls, folder: Path) -> Self | None:
        """The `capture.json` in `folder` or the folder above it, if there is one."""
        for path in (folder / CAPTURE_FILE, folder.resolve().parent / CAPTURE_FILE):
            if path.is_file():
                try:
                    return cls.model_validate_json(path.read_text("utf-8-sig", "replace"))
                except ValidationError as error:
                    first = error.errors()[0]
                    where = "".join(f"{part}: " for part in first["loc"])
                    raise InputError(f"{path}: {where}{first['msg']}") from error
        return None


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
        description="The peak values of the prepared training frames, without the extreme few."
    )
    good_from_peak: float = Field(0, description="A dimmer frame may be flagged, but is never ok.")
    named_from_peak: float = Field(0, description="A dimmer frame's defect is called novel.")
    capture: Capture = Capture()
    threshold: float = Field(description="A frame is a defect when score >= threshold.")
    false_alarm_rate: float = Field(
        ge=0, le=1, description="The share of unseen good frames expected to be flagged."
    )
    false_alarm_curve: tuple[tuple[float, float], ...] = Field(
        (), description="(threshold, false-alarm rate) pairs, thresholds ascending."
    )
    plain_score: float | None = Field(
        None, description="What a defect of one frame scores, where there are such defects."
    )
    burst_frames: float = Field(
        1, ge=1, description="How many good frames in a row tend to score high together."
    )
    novelty_threshold: float | None = Field(
        None, description="A frame is novel when novelty >= novelty_threshold."
    )
    drift: DriftReference
    view: ViewReference | None = Field(None, description="The view that it was trained in.")
    baseline: ViewChange | None = Field(
        None, description="How the view that it is meant for differs from that one."
    )
    card: dict[str, JsonValue] = Field(
        description="Data fingerprint, groups, resolved settings, seed and validation figures."
    )
