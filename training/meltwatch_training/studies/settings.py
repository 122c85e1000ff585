"""What a user may decide about a study. Importing this loads no learning library."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias

from pydantic import AfterValidator, Field, field_validator, model_validator

from meltwatch_training.learners.families import FAMILIES, PRETRAINED_PREFIX
from meltwatch_training.settings import Flags, TrainSettings

CLASSIFIERS = ("logistic", "plain-svm", "neighbours", "bayes", "forest", *FAMILIES)


def _among(names: Collection[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in names:
            raise ValueError(f"choose one of {', '.join(names)}")
        return name

    return AfterValidator(check)


Classifier: TypeAlias = Annotated[str, _among(CLASSIFIERS)]


class Machines(Flags):
    """Where the fits run. The results do not depend on it."""

    jobs: int | None = Field(None, ge=1, le=1024, description="Local processes; one a core.")
    cluster: str | None = Field(None, min_length=1, description="A Dask scheduler's address.")
    patience_s: float = Field(60, gt=0, description="How long a cluster may be without workers.")

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.jobs and self.cluster:
            raise ValueError("--jobs counts local processes, so it does not go with --cluster")
        return self


class StudySettings(Flags):
    """What all studies share."""

    paper: ClassVar[dict[str, Any]] = {}
    """The values of the `paper` preset. A value that is given wins."""

    seed: int = Field(0, ge=0, lt=2**31)
    steps: int | None = Field(None, ge=2, description="A compact network's training steps.")
    weights: Path | None = Field(None, description="A folder of pretrained weights.")
    device: Literal["auto", "cpu", "cuda"] = "auto"

    @model_validator(mode="before")
    @classmethod
    def _preset(cls, values: dict[str, Any]) -> dict[str, Any]:
        return cls.paper | values if values.get("preset") == "paper" else values

    @field_validator("*")
    @classmethod
    def _once_each(cls, value: Any) -> Any:
        return tuple(dict.fromkeys(value)) if isinstance(value, tuple) else value

    def for_train(self, **more: Any) -> TrainSettings:
        """These settings, as far as `train` has them and they are not its defaults."""
        shared = self.model_dump(include={"steps", "weights", "device"}, exclude_defaults=True)
        return TrainSettings.from_flags(**shared | more)


class ComparisonSettings(StudySettings):
    repeats: int = Field(1, ge=1, le=100, description="How often the folds are dealt anew.")
    folds: int = Field(3, ge=2, le=20)


class BalanceSettings(ComparisonSettings):
    paper = {  # noqa: RUF012
        "rotation_deg": (180.0,),
        "embedding": f"{PRETRAINED_PREFIX}vgg16.tv_in1k",
    }

    preset: Literal["default", "paper"] = "default"
    repeats: int = Field(5, ge=1, le=100, description="How often the folds are dealt anew.")
    model: Annotated[str, _among(FAMILIES)] = "polar-forest"
    rotation_deg: tuple[Annotated[float, Field(gt=0, le=180)], ...] = Field(
        (15.0, 180.0), min_length=1, max_length=6, description="The ranges to compare."
    )
    embedding: str = Field("thumbnail", description="What COS and CADA cluster.")

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.preset == "paper" and self.model != "polar-forest":
            raise ValueError("--preset paper uses the paper's forest; leave out --model")
        self.for_train(embedding=self.embedding)
        return self


class ClassifierSettings(ComparisonSettings):
    model: tuple[Classifier, ...] | None = Field(
        None, description="The classifiers to compare; by default all that are installed."
    )

    @field_validator("model")
    @classmethod
    def _comparable(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if names is not None and len(set(names)) < 2:
            raise ValueError("a comparison needs two classifiers; repeat --model")
        return names


class AugmentSettings(StudySettings):
    paper = {  # noqa: RUF012
        "model": (f"{PRETRAINED_PREFIX}resnet50", f"{PRETRAINED_PREFIX}inception_v3"),
        "frozen_epochs": 50,
        "tuning_epochs": 30,
    }

    preset: Literal["default", "paper"] = "default"
    model: tuple[str, ...] = Field(("cnn",), min_length=1, max_length=8)
    hold_out: str | None = Field(None, description="The kind of defect that is never learned.")
    pipelines: int = Field(10, ge=2, le=500)
    side: int | None = Field(None, ge=16, le=512, description="The networks' input size.")
    frozen_epochs: int = Field(20, ge=1, le=1000, description="For a pretrained network.")
    tuning_epochs: int = Field(0, ge=0, le=1000, description="For a pretrained network.")

    @field_validator("model")
    @classmethod
    def _networks(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if any(name not in ("cnn", "flaw-cnn") and not is_pretrained(name) for name in names):
            raise ValueError(
                f"the shift needs layers: choose cnn, flaw-cnn or {PRETRAINED_PREFIX}NAME"
            )
        return names


def is_pretrained(name: str) -> bool:
    return name.startswith(PRETRAINED_PREFIX)
