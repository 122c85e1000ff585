"""What can be set about the simulated cell."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, field_validator

Seconds = Annotated[float, Field(ge=0.01, le=2.5)]
Severity = Annotated[float, Field(gt=0, le=1)]


class SimSettings(BaseModel):
    """The same settings give the same frames; `fps` and the size do not change the build."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: int = Field(0, ge=0, lt=2**63, description="Each seed is another build.")
    fps: float = Field(200, ge=1, le=100_000, description="Frames per second.")
    width: int = Field(128, ge=32, le=2048, description="Frame width in pixels.")
    height: int = Field(128, ge=32, le=2048, description="Frame height in pixels.")
    episodes_per_minute: float = Field(
        4, ge=0, le=60, description="Stubbing and dripping episodes; 0 gives a clean build."
    )
    episode_s: tuple[Seconds, Seconds] = Field(
        (0.3, 1.2), description="The shortest and the longest episode, in seconds."
    )
    severity: tuple[Severity, Severity] = Field(
        (0.25, 1.0), description="The mildest and the worst episode: 0.2 is faint, 1 is plain."
    )
    fouling_per_minute: float = Field(
        0, ge=0, le=60, description="How fast the window fouls: 0.1 is fully fouled in 10 minutes."
    )

    @field_validator("episode_s", "severity")
    @classmethod
    def _ascending(cls, pair: tuple[float, float]) -> tuple[float, float]:
        if pair[0] > pair[1]:
            raise ValueError("put the lower value first")
        return pair
