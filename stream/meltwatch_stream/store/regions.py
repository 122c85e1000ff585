"""Changing a recipe's region without leaving a monitor that cannot start or cannot judge."""

import msgspec

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Size
from meltwatch_models.info import ModelInfo
from meltwatch_stream.sources.sensor import SensorLimits
from meltwatch_stream.store import log, recipes
from meltwatch_stream.store.folder import Db, get_state, registry_of, set_state


def note_sensor(db: Db, sensor: SensorLimits) -> None:
    set_state(db, "sensor", msgspec.json.encode(sensor).decode())


def last_sensor(db: Db) -> SensorLimits | None:
    """As a monitor last found it."""
    return (
        msgspec.json.decode(text, type=SensorLimits) if (text := get_state(db, "sensor")) else None
    )


def change(
    db: Db,
    actor: log.Actor,
    region: dict[str, int] | None,
    drop_model: bool,
    recipe: str | None,
    monitored: bool,
) -> str:
    """A running monitor asks the camera itself. `drop_model` only drops one that does not fit."""
    choice, sensor = recipes.choice(db, recipe)[1], last_sensor(db)
    if region and sensor and not monitored:
        sensor.check(region)
    misfit = None
    if choice.model and region != choice.region:
        misfit = _misfit(registry_of(db).load(choice.model).info, region, sensor)
    if misfit and not drop_model:
        raise InputError(f"{misfit}; keep to that, or set the model aside")
    return recipes.adjust(db, actor, recipe, bool(misfit), region=region)


def _misfit(
    info: ModelInfo, region: dict[str, int] | None, sensor: SensorLimits | None
) -> str | None:
    trained = info.preparation.frame_size
    if (region := region or (sensor.found if sensor else None)) is None:
        return trained and f"the whole picture's size is not known, and the model needs {trained}"
    if trained not in (None, size := Size(region["height"], region["width"])):
        return f"the frames would be {size}, but the model was trained on {trained}"
    place = [region["x"], region["y"]]
    was = [info.capture.camera.get(f"Offset{axis}", region[axis.lower()]) for axis in "XY"]
    if place != was and (sensor is None or sensor.steps):  # a replay has no offset to report
        return "the region would be at {}, {}, but the model was trained at {}, {}".format(
            *place, *was
        )
    return None
