"""What is in force for each recipe: its model, threshold, region, mask, scale and bands."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from meltwatch_models.errors import InputError
from meltwatch_stream.bands import Band, Units, converted
from meltwatch_stream.measures import in_order
from meltwatch_stream.settings.schema import DEFAULT_RECIPE
from meltwatch_stream.store import log
from meltwatch_stream.store.folder import Db, get_state, set_state
from meltwatch_stream.store.log import Event
from meltwatch_stream.store.rows import insert

SETTINGS = log.Actor("settings", "monitor")
EXTREME_THRESHOLDS: dict[float | None, str] = {
    0: "flags every frame, good ones too",
    1: "flags next to nothing, so defects pass as good",
}


class Choice(msgspec.Struct, frozen=True):
    model: str | None = None
    threshold: float | None = None
    region: Any = None
    mm_per_px: float | None = None
    shadow: str | None = None
    upcoming: str | None = None
    """An approved model that takes over when the open job ends."""
    earlier: tuple[tuple[str, float | None], ...] = ()
    """The models, with their thresholds, that rolling back returns to; the last comes first."""
    mask: Any = None
    temperature: Any = None
    melting_c: float | None = None
    bands: dict[str, Band] = {}

    @property
    def units(self) -> Units:
        return Units(self.mm_per_px, self.temperature, self.melting_c)

    def with_values(self, **values: Any) -> "Choice":
        """Its bands follow a change of scale or temperature calibration."""
        changed = replace(self, **values)
        bands = {
            name: converted(name, changed.bands[name], self.units, changed.units)
            for name in sorted(changed.bands, key=in_order)
        }
        return replace(changed, bands=bands)

    def with_model(self, model: str | None) -> "Choice":
        """A threshold belongs to the model that it was set for, so it does not carry over."""
        if model == self.model:
            return replace(self, upcoming=None)
        earlier = (*self.earlier, (self.model, self.threshold)) if self.model else self.earlier
        shadow = None if self.shadow == model else self.shadow
        return replace(
            self, model=model, threshold=None, upcoming=None, shadow=shadow, earlier=earlier
        )


class Switch(NamedTuple):
    """The selected recipe's name and choice, before and after a change."""

    before: tuple[str, Choice]
    after: tuple[str, Choice]


_decode = msgspec.json.Decoder(Choice).decode


def _encode(choice: Choice) -> str:
    return msgspec.json.encode(choice).decode()


def selected(db: Db) -> str:
    return str(get_state(db, "recipe", DEFAULT_RECIPE))


def choices(db: Db) -> dict[str, Choice]:
    rows = db.execute("SELECT name, current FROM recipes WHERE offered ORDER BY name")
    return {name: _decode(current) for name, current in rows} or {DEFAULT_RECIPE: Choice()}


def choice(db: Db, recipe: str | None = None) -> tuple[str, Choice]:
    """A recipe's name and what is in force for it; by default the selected one's."""
    name, known = recipe or selected(db), choices(db)
    if name not in known:
        raise InputError(f"there is no recipe {name!r}; the settings have: {', '.join(known)}")
    return name, known[name]


def in_force(db: Db) -> tuple[str, Choice]:
    """As `choice`, but it also serves where the settings no longer have the selected recipe."""
    return (name := selected(db)), choices(db).get(name, Choice())


def undo(db: Db, switch: Switch) -> None:
    """Take back what `switch` changed, and nothing that was changed since."""
    (name, before), (selected_after, after) = switch
    set_state(db, "recipe", name)
    if name == selected_after:
        changed = {key: old for key, old in asdict(before).items() if old != getattr(after, key)}
        store(db, name, replace(choice(db, name)[1], **changed))


def store(db: Db, name: str, current: Choice) -> None:
    row = {"name": name, "offered": True, "configured": "{}", "current": _encode(current)}
    insert(db, "recipes", "UPDATE SET current = excluded.current", **row)


def configure(db: Db, configured: Mapping[str, Choice]) -> None:
    """Take in the settings at a monitor's start.

    Only a value that differs from the last start's takes effect. So a restart undoes no
    promotion and no operator's threshold, and an edit to the settings is never ignored.
    """
    db.execute("UPDATE recipes SET offered = 0")
    for name, wanted in configured.items():
        query = "SELECT configured, current FROM recipes WHERE name = ?"
        before, current = map(_decode, db.execute(query, (name,)).fetchone() or ("{}", "{}"))
        changed = [
            field
            for field in ("threshold", "region", "mask", *Units._fields)
            if getattr(wanted, field) != getattr(before, field)
        ]
        if wanted.model is None:
            wanted = replace(wanted, model=before.model)
        elif wanted.model != before.model:
            current, changed = current.with_model(wanted.model), ["model", "threshold", *changed]
        units = current.units
        for field in dict.fromkeys(changed):
            if field == "model" or getattr(current, field) != getattr(wanted, field):
                current = replace(current, **{field: getattr(wanted, field)})
                done = f"{field} is {getattr(wanted, field)}"
                log.append(db, SETTINGS, Event.CONFIGURE, name, done)
        bands = _configured_bands(before, wanted, current, units)
        if bands != current.bands:
            log.append(db, SETTINGS, Event.CONFIGURE, name, _about_bands(current.bands, bands))
        current = replace(current, bands=bands)
        query = "REPLACE INTO recipes (name, offered, configured, current) VALUES (?, 1, ?, ?)"
        db.execute(query, (name, _encode(wanted), _encode(current)))


def _configured_bands(
    before: Choice, wanted: Choice, current: Choice, earlier_units: Units
) -> dict[str, Band]:
    """An edited band is read in the file's scale or else the one in force; others are converted."""
    bands, stated = {}, current.units._replace(mm_per_px=wanted.mm_per_px or current.mm_per_px)
    for name in sorted({*current.bands, *wanted.bands}, key=in_order):
        if (band := wanted.bands.get(name)) == before.bands.get(name):
            if name in current.bands:
                bands[name] = converted(name, current.bands[name], earlier_units, current.units)
        elif band:
            band = replace(band, unit=stated.of(name))
            bands[name] = converted(name, band, stated, current.units)
    return bands


def _about_bands(before: Mapping[str, Band], after: Mapping[str, Band]) -> str:
    return ", ".join(
        f"the band on {name} is {after.get(name, 'unset')}"
        for name in sorted({*before, *after}, key=in_order)
        if before.get(name) != after.get(name)
    )


def change_bands(
    db: Db, actor: log.Actor, bands: Mapping[str, Band | None], recipe: str | None = None
) -> str:
    """Set these bands, which are in the units in force. None removes one."""
    name, current = choice(db, recipe)
    kept = {each: band for each, band in {**current.bands, **bands}.items() if band}
    store(db, name, current.with_values(bands=kept))
    done = _about_bands(current.bands, kept) or "the bands are as they were"
    return log.append(db, actor, Event.ADJUST, name, done)


def select(db: Db, actor: log.Actor, recipe: str) -> str:
    name, _ = choice(db, recipe)
    set_state(db, "recipe", name)
    return log.append(db, actor, Event.SELECT_RECIPE, name, f"selected recipe {name}")


def adjust(
    db: Db, actor: log.Actor, recipe: str | None = None, drop_model: bool = False, **values: Any
) -> str:
    """Set fields of a recipe's `Choice`; None is the default. `drop_model` sets its model aside."""
    name, current = choice(db, recipe)
    if "threshold" in values and current.model is None:
        raise InputError(f"recipe {name} has no model, so it has no threshold")
    if drop_model:
        current, values = current.with_model(None), values | {"model": None, "shadow": None}
    if current.mask and values.get("region", current.region) != current.region:
        values["mask"] = None  # it was drawn on the earlier picture
    store(db, name, changed := current.with_values(**values))
    done = [_told(field, value) for field, value in values.items()]
    if changed.bands != current.bands:
        done.append(_about_bands(current.bands, changed.bands))
    event = Event.SET_ASIDE if drop_model else Event.ADJUST
    return log.append(db, actor, event, name, ", ".join(done))


def _told(field: str, value: Any) -> str:
    name = "scale" if field == "mm_per_px" else field
    if value is None:
        return f"{name} is unset"
    if field == "mm_per_px":
        return f"scale is {value:g} mm per pixel"
    if field == "region":
        return "region is {width}×{height} at {x}, {y}".format(**value)
    if field == "threshold" and value in EXTREME_THRESHOLDS:
        return f"threshold is {value:g}, which {EXTREME_THRESHOLDS[value]}"
    return f"{name} is {value}"


def promote(db: Db, actor: log.Actor, model: str, wait: bool, recipe: str | None = None) -> str:
    """Make `model` a recipe's own; with `wait`, only when the open job has ended."""
    name, current = choice(db, recipe)
    if wait and model != current.model:
        store(db, name, replace(current, upcoming=model))
        done = f"model {model} takes over when the job ends"
        return log.append(db, actor, Event.APPROVE, model, done)
    store(db, name, current.with_model(model))
    return log.append(db, actor, Event.PROMOTE, model, f"model {model} is active in recipe {name}")


def promote_upcoming(db: Db) -> None:
    for name, current in choices(db).items():
        if current.upcoming:
            promote(db, log.Actor("end of job", "monitor"), current.upcoming, False, name)


def withdraw(db: Db, recipe: str, why: str) -> None:
    """Give up a waiting model that turned out not to fit the frames."""
    name, current = choice(db, recipe)
    store(db, name, replace(current, upcoming=None))
    done = f"model {current.upcoming} is withdrawn: {why}"
    log.append(db, log.MONITOR, Event.WITHDRAW, current.upcoming, done)


def roll_back(db: Db, actor: log.Actor, recipe: str | None = None) -> str:
    """Withdraw a model that waits to take over, or else return to the previous one."""
    name, current = choice(db, recipe)
    if current.upcoming:
        restored, done = replace(current, upcoming=None), f"model {current.upcoming} is withdrawn"
    elif current.earlier:
        model, threshold = current.earlier[-1]
        restored = replace(current, model=model, threshold=threshold, earlier=current.earlier[:-1])
        done = f"model {model} is active again in recipe {name}"
    else:
        raise InputError(f"recipe {name} has no earlier model to return to")
    store(db, name, restored)
    return log.append(db, actor, Event.ROLL_BACK, current.upcoming or current.model, done)


def was_rolled_back(db: Db, model: str) -> bool:
    """Whether that is the last thing that was decided about it."""
    events = Event.ROLL_BACK, Event.PROMOTE, Event.APPROVE
    decisions = [entry for event in events if (entry := log.latest(db, event, model))]
    return bool(decisions) and max(decisions).action is Event.ROLL_BACK
