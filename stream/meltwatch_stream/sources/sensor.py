"""The regions that a source can deliver, so that one can be checked while no monitor runs."""

from msgspec import Struct

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Size


class SensorLimits(Struct, frozen=True):
    size: Size
    found: dict[str, int]
    """The fields of the `Region` that it delivers when none is set."""
    steps: dict[str, tuple[int, int]] = {}
    """For a camera, the least value and the step of each of those fields."""

    @classmethod
    def of_frames(cls, size: Size) -> "SensorLimits":
        return cls(size, {"x": 0, "y": 0, **size._asdict()})

    def check(self, region: dict[str, int]) -> None:
        right, bottom = region["x"] + region["width"], region["y"] + region["height"]
        if right > self.size.width or bottom > self.size.height:
            raise InputError(f"the region reaches outside the whole picture, which is {self.size}")
        for name, (least, step) in self.steps.items():
            if region[name] < least or (region[name] - least) % step:
                raise InputError(
                    f"the region's {name} is {region[name]}, but this camera allows {least} or "
                    f"more in steps of {step}"
                )
