"""The band within which a measure should stay, and what a change of units does to it."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from meltwatch_models.errors import InputError
from meltwatch_stream.measures import POOL_MEASURES, unit_of
from meltwatch_stream.temperature import Calibration, TemperatureScale


class Band(Struct, frozen=True, omit_defaults=True):
    low: float
    high: float
    unit: str = ""
    job: str | None = None
    """The job that it was learned from; None if it was set by hand."""
    far: tuple[float, float] | None = None
    """A learned signal's wider edges, outside which a brief departure is enough for an alarm."""

    def with_room_for(self, other: "Band | None") -> "Band":
        """Widened to admit what another good job showed."""
        if other is None or self.far is None or other.far is None:
            return self
        far = min(self.far[0], other.far[0]), max(self.far[1], other.far[1])
        return replace(self, low=min(self.low, other.low), high=max(self.high, other.high), far=far)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g} {self.unit}".rstrip()


class Units(NamedTuple):
    """The settings on which the measures and their units depend."""

    mm_per_px: float | None
    temperature: Calibration | None
    melting_c: float | None

    def of(self, name: str) -> str:
        """The unit of a measure; `InputError` if it cannot be measured."""
        if name in POOL_MEASURES and POOL_MEASURES[name].needs_celsius and not self.temperature:
            raise InputError(_needs(name, "pool.temperature"))
        if name.startswith("melt_") and self.melting_c is None:
            raise InputError(_needs(name, "pool.melting_c"))
        if name == "cooling_rate" and not self.mm_per_px:
            raise InputError(_needs(name, "a scale"))
        return unit_of(name, "mm" if self.mm_per_px else "px", bool(self.temperature))


def converted(name: str, band: Band, before: Units, after: Units) -> Band:
    """The band that admits the same pools in other units.

    Where only a calibration is corrected, a band set by hand keeps its numbers, which are true
    sizes or temperatures. A learned one came from pixels, so it moves with the calibration.
    """
    unit = after.of(name)
    if name not in POOL_MEASURES or before == after or (unit == band.unit and not band.job):
        return band
    edges = band.low, band.high
    if name in ("peak", "mean"):
        values = [TemperatureScale.of(before.temperature).value_at(edge) for edge in edges]
        low, high = TemperatureScale.of(after.temperature).celsius(values).tolist()
    else:
        power = -1 if name == "cooling_rate" else POOL_MEASURES[name].size_power
        factor = ((after.mm_per_px or 1) / (before.mm_per_px or 1)) ** power
        low, high = (edge * factor for edge in edges)
        if POOL_MEASURES[name].needs_celsius and band.job and before[1:] != after[1:]:
            raise InputError(
                f"the band on {name} was learned with other temperature settings; remove it with "
                f"`meltwatch bands clear {name}`, and learn it again from a new job"
            )
    return replace(band, low=float(f"{low:.6g}"), high=float(f"{high:.6g}"), unit=unit)


def _needs(name: str, what: str) -> str:
    return (
        f"a band on {name} needs {what}; set that, or remove the band from the settings or with "
        f"`meltwatch bands clear {name}`"
    )
