"""A recipe as the monitor uses it: loaded, checked and ready."""

from dataclasses import dataclass, field

import msgspec

from meltwatch_models.model import Model
from meltwatch_stream.bands import Band
from meltwatch_stream.camera.settings import CameraSettings
from meltwatch_stream.measures import POOL_MEASURES
from meltwatch_stream.settings.schema import AcceptanceSettings, PoolSettings


@dataclass(frozen=True, slots=True)
class Recipe:
    name: str
    model: Model | None
    threshold: float
    camera: CameraSettings
    pool: PoolSettings
    shadow: Model | None = None
    """Scored beside the model, without publishing."""
    after_job: "Recipe | None" = None
    """Takes over when the open job ends, with a model that was approved during it."""
    bands: dict[str, Band] = field(default_factory=dict)
    """By the measure's name. These are in force, not those in `pool`."""
    acceptance: AcceptanceSettings = field(default_factory=AcceptanceSettings)

    @property
    def models(self) -> tuple[Model | None, Model | None, Model | None]:
        """The active, the upcoming and the shadow model."""
        return self.model, self.after_job.model if self.after_job else None, self.shadow

    def describe(self) -> dict[str, object]:
        """All that bears on a verdict or a job's result, for the record."""
        return {
            "recipe": self.name,
            "model": self.model.id if self.model else None,
            "threshold": self.threshold if self.model else None,
            "camera": self.camera.model_dump(mode="json", exclude_defaults=True),
            "pool": self.pool.model_dump(
                mode="json", exclude_defaults=True, exclude={*POOL_MEASURES}
            ),
            "acceptance": self.acceptance.model_dump(),
            **({"bands": msgspec.to_builtins(self.bands)} if self.bands else {}),
        }
