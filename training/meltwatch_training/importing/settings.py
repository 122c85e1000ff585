"""What a user says about a classifier from elsewhere. Importing this loads no learning library."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field, field_validator

from meltwatch_training.settings import Flags

Side: TypeAlias = Annotated[int, Field(ge=8, le=4096)]


class ImportSettings(Flags):
    """The classifier is given (pixel / `divide` - `mean`) / `std`."""

    classes: tuple[str, ...] | None = Field(
        None, description="The classes in the order of its outputs. Default for two: good first."
    )
    divide: float = Field(1, gt=0, description="Pixel values are divided by this, such as 255.")
    mean: tuple[float, ...] = Field(
        (0,), min_length=1, description="Then subtracted: one number, or one for each channel."
    )
    std: tuple[Annotated[float, Field(gt=0)], ...] = Field(
        (1,), min_length=1, description="Then divided by: one number, or one for each channel."
    )
    size: tuple[Side, Side] | None = Field(
        None, description="Its input's width and height, if open in the file. Default: the frames'."
    )
    output: Literal["auto", "logits", "probabilities"] = Field(
        "auto", description="What it returns; auto looks at the values."
    )

    @field_validator("classes", "mean", "std", mode="before")
    @classmethod
    def _listed(cls, given: object) -> object:
        return [each.strip() for each in given.split(",")] if isinstance(given, str) else given

    @field_validator("size", mode="before")
    @classmethod
    def _width_by_height(cls, given: object) -> object:
        return given.lower().replace("×", "x").split("x") if isinstance(given, str) else given
