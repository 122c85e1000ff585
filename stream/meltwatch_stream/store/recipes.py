"""What is in force for each recipe: its model, threshold, region and scale."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from meltwatch_models.errors import InputError
from meltwatch_stream.settings.schema import DEFAULT_RECIPE
from meltwatch_stream.store import log
from meltwatch_stream.store.folder import Db, get_state, set_state

SETTINGS = log.Actor("settings", "monitor")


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

    def with_model(self, model: str | None) -> "Choice":
        """A threshold belongs to the model that it was set for, so it does not carry over."""
        if model == self.model:
            return replace(self, upcoming=None)
        earlier = (*self.earlier, (self.model, self.threshold)) if self.model else self.earlier
        shadow = None if self.shadow == model else self.shadow
        return replace(
            self, model=model, threshold=None, upcoming=None, shadow=shadow, earlier=earlier
        )


_decode = msgspec.json.Decoder(Choice).decode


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


def store(db: Db, name: str, current: Choice) -> None:
    db.execute(
        """INSERT INTO recipes VALUES (?, 1, '{}', ?)
           ON CONFLICT DO UPDATE SET current = excluded.current""",
        (name, msgspec.json.encode(current).decode()),
    )


def configure(db: Db, configured: Mapping[str, Choice]) -> None:
    """Take in the settings at a monitor's start.

    Only a value that differs from the last start's takes effect. So a restart undoes no
    promotion and no operator's threshold, and an edit to the settings is never ignored.
    """
    db.execute("UPDATE recipes SET offered = 0")
    for name, wanted in configured.items():
        row = db.execute(
            "SELECT configured, current FROM recipes WHERE name = ?", (name,)
        ).fetchone()
        before, current = map(_decode, row or ("{}", "{}"))
        changed = [
            field
            for field in ("threshold", "region", "mm_per_px")
            if getattr(wanted, field) != getattr(before, field)
        ]
        if wanted.model is None:
            wanted = replace(wanted, model=before.model)
        elif wanted.model != before.model:
            current, changed = current.with_model(wanted.model), ["model", "threshold", *changed]
        for field in dict.fromkeys(changed):
            if field == "model" or getattr(current, field) != getattr(wanted, field):
                current = replace(current, **{field: getattr(wanted, field)})
                log.append(db, SETTINGS, "configure", name, f"{field} is {getattr(wanted, field)}")
        db.execute(
            "REPLACE INTO recipes VALUES (?, 1, ?, ?)",
            (name, msgspec.json.encode(wanted).decode(), msgspec.json.encode(current).decode()),
        )


def select(db: Db, actor: log.Actor, recipe: str) -> str:
    name, _ = choice(db, recipe)
    set_state(db, "recipe", name)
    return log.append(db, actor, "select recipe", name, f"selected recipe {name}")


def adjust(db: Db, actor: log.Actor, recipe: str | None = None, **values: Any) -> str:
    """Set a recipe's `threshold`, `region`, `mm_per_px` or `shadow`; None is the default."""
    name, current = choice(db, recipe)
    if "threshold" in values and current.model is None:
        raise InputError(f"recipe {name} has no model, so it has no threshold")
    store(db, name, replace(current, **values))
    text = ", ".join(
        f"{field} is {'unset' if value is None else value}" for field, value in values.items()
    )
    return log.append(db, actor, "adjust", name, text)


def promote(db: Db, actor: log.Actor, model: str, wait: bool, recipe: str | None = None) -> str:
    """Make `model` a recipe's own; with `wait`, only when the open job has ended."""
    name, current = choice(db, recipe)
    if wait and model != current.model:
        store(db, name, replace(current, upcoming=model))
        return log.append(
            db, actor, "approve", model, f"model {model} takes over when the job ends"
        )
    store(db, name, current.with_model(model))
    return log.append(db, actor, "promote", model, f"model {model} is active in recipe {name}")


def promote_upcoming(db: Db) -> None:
    for name, current in choices(db).items():
        if current.upcoming:
            promote(db, log.Actor("end of job", "monitor"), current.upcoming, False, name)


def withdraw(db: Db, recipe: str, why: str) -> None:
    """Give up a waiting model that turned out not to fit the frames."""
    name, current = choice(db, recipe)
    store(db, name, replace(current, upcoming=None))
    log.append(
        db,
        log.MONITOR,
        "withdraw",
        current.upcoming,
        f"model {current.upcoming} is withdrawn: {why}",
    )


def roll_back(db: Db, actor: log.Actor, recipe: str | None = None) -> str:
    """Withdraw a model that waits to take over, or else return to the previous one."""
    name, current = choice(db, recipe)
    if current.upcoming:
        store(db, name, replace(current, upcoming=None))
        return log.append(
            db, actor, "roll back", current.upcoming, f"model {current.upcoming} is withdrawn"
        )
    if not current.earlier:
        raise InputError(f"recipe {name} has no earlier model to return to")
    model, threshold = current.earlier[-1]
    store(
        db, name, replace(current, model=model, threshold=threshold, earlier=current.earlier[:-1])
    )
    return log.append(
        db, actor, "roll back", current.model, f"model {model} is active again in recipe {name}"
    )


def was_rolled_back(db: Db, model: str) -> bool:
    query = "SELECT 1 FROM log WHERE action = 'roll back' AND subject = ?"
    return db.execute(query, (model,)).fetchone() is not None
