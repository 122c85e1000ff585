"""The models of a data folder: where each came from, and what it does now."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from meltwatch_models.errors import InputError
from meltwatch_models.model import Model
from meltwatch_models.output import whole_file
from meltwatch_stream.clock import now_us
from meltwatch_stream.store import log, originals, promotion_checks, recipes
from meltwatch_stream.store.folder import DataFolder, Db
from meltwatch_stream.store.log import Event
from meltwatch_stream.store.promotion_checks import PromotionCheck
from meltwatch_stream.store.rows import adding, insert, select

BASELINE = "baseline"
"""The `basis` of a model that is its parent with a new baseline."""
_ROLES = {"model": "active", "upcoming": "upcoming", "shadow": "shadow"}


class Retraining(NamedTuple):
    recipe: str
    model: str
    parent: str | None
    original: str | None
    """The model whose original set it learned from."""
    basis: str
    """A digest of its labels and settings, by which to tell that nothing is new."""


class Shadowing(Struct, frozen=True):
    """Of the live `frames` that both scored, how many only one of the two flagged."""

    active: str
    frames: int
    only_shadow: int
    only_active: int


class Entry(Struct, frozen=True):
    id: str
    added_us: int
    origin: Literal["added", "retrained", "baseline"]
    parent: str | None
    roles: dict[str, str]
    """For each recipe that uses it: active, upcoming or shadow."""
    rolled_back: bool
    awaits_approval: bool
    card: Path | None
    gate: PromotionCheck | None
    shadowing: list[Shadowing]


def add(folder: DataFolder, model: Model, source: Path) -> None:
    """Register the model in the file `source`, with the card and original set beside it."""
    folder.registry.add(model)
    card, copy = source.with_suffix(".html"), card_path(folder, model.id)
    if not copy.exists() and card.is_file() and model.id.encode() in card.read_bytes():
        with whole_file(copy) as draft:
            shutil.copyfile(card, draft)
    originals.take_in(folder, model.id, source)


def card_path(folder: DataFolder, model: str) -> Path:
    return folder.registry.path(model).with_suffix(".html")


def list_models(folder: DataFolder) -> list[Entry]:
    """Every registered model, the newest first. None is loaded."""
    with folder.reading() as db:
        entries = [_entry(folder, db, model) for model in folder.registry.ids()]
    return sorted(entries, key=lambda each: -each.added_us)


def entry(folder: DataFolder, model: str) -> Entry:
    with folder.reading() as db:
        return _entry(folder, db, model)


def note_retraining(db: Db, retraining: Retraining) -> None:
    insert(db, "retrainings", t_us=now_us(), **retraining._asdict())


def last_retraining(db: Db, by: Literal["recipe", "model"], value: str) -> Retraining | None:
    source = f"retrainings WHERE {by} = ? ORDER BY n DESC LIMIT 1"
    return next(iter(select(db, Retraining, source, (value,))), None)


def original_of(folder: DataFolder, model: str) -> str | None:
    """The model whose original set this one descends from; None if it began on day one."""
    with folder.reading() as db:
        made = last_retraining(db, "model", model)
    return made.original if made and not originals.place(folder, model).exists() else model


def take_baseline(db: Db, actor: log.Actor, made: Retraining, change: str) -> str:
    """Put a model's copy in its place. It scores alike, so an operator's threshold stays."""
    name, current = recipes.choice(db, made.recipe)
    if current.model != made.parent:
        raise InputError(f"recipe {name} has another model by now; take the baseline again")
    if made.model != made.parent:
        note_retraining(db, made)
    recipes.store(db, name, replace(current.with_model(made.model), threshold=current.threshold))
    done = f"the present view ({change}) is the baseline, as model {made.model}"
    if current.upcoming:
        done += f"; model {current.upcoming}, made for the old view, no longer waits to take over"
    return log.append(db, actor, Event.BASELINE, made.model, done)


def count_shadowing(db: Db, shadow: str, active: str, counts: Mapping[str, int]) -> None:
    totals = {name: counts[name] for name in ("frames", "only_shadow", "only_active")}
    insert(db, "shadows", adding(totals), shadow=shadow, active=active, **totals)


def set_aside(db: Db, recipe: str) -> tuple[str, int] | None:
    """The model that a change of region took from a recipe that still has none, and when."""
    choice = recipes.choice(db, recipe)[1]
    if choice.model or not choice.earlier:
        return None
    logged = log.latest(db, Event.SET_ASIDE, recipe)
    return choice.earlier[-1][0], logged.t_us if logged else 0


def _may_follow(check: PromotionCheck, choice: recipes.Choice) -> bool:
    """Whether it passed against the model in force, and nobody has yet decided about it."""
    decided = {choice.upcoming, *(model for model, _ in choice.earlier)}
    passed = check.verdict == "pass" or check.active is None
    return passed and check.active == choice.model and check.challenger not in decided


def _entry(folder: DataFolder, db: Db, model: str) -> Entry:
    path, card = folder.registry.path(model), card_path(folder, model)
    query = "SELECT t_us, parent, recipe, basis FROM retrainings WHERE model = ? ORDER BY n"
    made = db.execute(query, (model,)).fetchone()
    choices, check = recipes.choices(db), promotion_checks.latest(db, model)
    roles = {
        name: role
        for name, choice in choices.items()
        for field, role in reversed(_ROLES.items())
        if getattr(choice, field) == model
    }
    rolled_back = "active" not in roles.values() and recipes.was_rolled_back(db, model)
    waits = any(
        _may_follow(check, choice)
        for name, choice in choices.items()
        if check and (made is None or name == made["recipe"])
    )
    return Entry(
        id=model,
        added_us=made["t_us"] if made else path.stat().st_mtime_ns // 1000,
        origin="added" if not made else "baseline" if made["basis"] == BASELINE else "retrained",
        parent=made["parent"] if made else None,
        roles=roles,
        rolled_back=rolled_back,
        awaits_approval=waits and not rolled_back,
        card=card if card.is_file() else None,
        gate=check,
        shadowing=select(db, Shadowing, "shadows WHERE shadow = ?", (model,)),
    )
