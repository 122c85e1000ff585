"""What a user may decide about a training. Importing this loads no learning library."""

import shlex
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from meltwatch_models.errors import InputError
from meltwatch_training.learners.families import FAMILIES, PRETRAINED_PREFIX

Balance: TypeAlias = Literal["none", "ros", "rda", "smote", "cos", "cada"]
AUGMENTATIONS = (
    *("affine", "blur", "brightness", "erase", "flip", "gaussian-noise", "mix", "mls"),
    *("perspective", "rotation", "salt-and-pepper", "transpose"),
)
DEFAULT_FALSE_ALARM_RATE = 0.01


class Flags(BaseModel):
    """Settings that are also a command's flags."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def from_flags(cls, **flags: Any) -> Self:
        """Settings from command-line values, with errors that name the flag."""
        try:
            return cls(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            problem = first["msg"].removeprefix("Value error, ")
            where = "".join(
                f"{_flag(str(name))} is {first['input']}: " for name in first["loc"][:1]
            )
            raise InputError(where + problem) from error


class TrainSettings(Flags):
    """Settings left at None are chosen from the data; the model's card has them resolved."""

    model: str = Field("auto", description=f"auto, {', '.join(FAMILIES)}, or timm:NAME.")
    balance: Balance = Field(
        "cada", description=f"How the classes are evened out: {', '.join(get_args(Balance))}."
    )
    augment: str | None = Field(
        None, description=f"Add a varied copy of each frame, by any of {', '.join(AUGMENTATIONS)}."
    )
    seed: int = Field(0, ge=0, lt=2**31, description="The same seed gives the same model.")
    false_alarm_rate: float | None = Field(
        None, gt=0, lt=1, description="The share of good frames that may be flagged; 0.01 if unset."
    )
    min_recall: float | None = Field(
        None, gt=0, le=1, description="Instead, the share of defects that must be caught."
    )
    fps: float | None = Field(
        None, gt=0, description="The camera's frame rate, for false flags per hour."
    )
    budget_us: float | None = Field(
        None, gt=0, description="The most inference time per frame that auto may choose."
    )
    time_budget_s: float = Field(
        150, gt=0, description="The processor time after which auto tries nothing new."
    )
    side: int | None = Field(
        None, ge=16, le=512, description="Frames are shrunk to about this many pixels a side."
    )
    rotation_deg: float | None = Field(
        None, ge=0, le=180, description="Training copies are turned by up to this much."
    )
    folds: int = Field(3, ge=2, le=20, description="The number of validation folds.")
    steps: int | None = Field(None, ge=2, description="A network's training steps.")
    novelty_weight: float | None = Field(
        None, ge=0, le=20, description="How much novelty adds to the score; 0 keeps the two apart."
    )
    embedding: str = Field(
        "thumbnail", description="What CADA clusters: thumbnail, or timm:NAME (timm:vgg16.tv_in1k)."
    )
    weights: Path | None = Field(
        None, description="A folder that holds NAME/model.safetensors, instead of the hub."
    )
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="Where networks train.")

    def to_flags(self) -> str:
        """The flags of `meltwatch train` that give these settings."""
        values = self.model_dump(exclude_defaults=True) | {"seed": self.seed}
        return shlex.join(
            each for name, value in values.items() for each in (_flag(name), str(value))
        )

    @field_validator("model")
    @classmethod
    def _known_model(cls, name: str) -> str:
        return _one_of(name, ("auto", *FAMILIES))

    @field_validator("augment", mode="before")
    @classmethod
    def _known_augmentations(cls, names: object) -> str | None:
        text = " ".join(map(str, names)) if isinstance(names, list | tuple) else str(names or "")
        given = set(text.lower().replace(",", " ").split())
        for name in given.difference(AUGMENTATIONS):
            nearest = get_close_matches(name, AUGMENTATIONS, 1, 0)[0]
            raise ValueError(f"{name} is not an augmentation; did you mean {nearest}?")
        return ",".join(sorted(given)) or None

    @field_validator("embedding")
    @classmethod
    def _known_embedding(cls, name: str) -> str:
        return _one_of(name, ("thumbnail",))

    @model_validator(mode="after")
    def _one_aim(self) -> Self:
        if self.false_alarm_rate and self.min_recall:
            raise ValueError("--false-alarm-rate and --min-recall both set the threshold; give one")
        return self


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _one_of(name: str, known: tuple[str, ...]) -> str:
    if name in known or (name.startswith(PRETRAINED_PREFIX) and name != PRETRAINED_PREFIX):
        return name
    guess = "".join(f"did you mean {each}? " for each in get_close_matches(name, known, 1))
    raise ValueError(f"{guess}choose {', '.join(known)} or {PRETRAINED_PREFIX}NAME")
