"""What can be set about the simulated cell."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, field_validator

Seconds = Annotated[float, Field(ge=0.01, le=2.5)]
Severity = Annotated[float, Field(gt=0, le=1)]
Share = Annotated[float, Field(ge=-0.5, le=0.5)]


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
    wander: float = Field(
        1,
        ge=0,
        le=10,
        description="Slow wander: 1 is 0.5% of the side and 1.5% of brightness, 0 is none.",
    )
    bump: tuple[Share, Share] = Field(
        (0, 0), description="A bump moves the picture right and down by these shares of its side."
    )
    bump_at_s: float = Field(10, ge=0, description="When the camera is bumped, in seconds.")
    nozzle: float = Field(
        0, ge=0, le=1, description="A hot ring, reflections and powder: 0 is none, 1 is bright."
    )
    afterglow_s: float = Field(
        0.01, ge=0.001, le=10, description="How long the metal glows once the laser is off."
    )

    @field_validator("episode_s", "severity")
    @classmethod
    def _ascending(cls, pair: tuple[float, float]) -> tuple[float, float]:
        if pair[0] > pair[1]:
            raise ValueError("put the lower value first")
        return pair
