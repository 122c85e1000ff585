"""Loading recipes: the settings, overlaid with what the data folder says is in force."""

import logging
import tempfile
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from meltwatch_models.errors import InputError
from meltwatch_models.model import Model
from meltwatch_stream.bands import Band
from meltwatch_stream.camera.settings import CameraSettings
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.measures import POOL_MEASURES, SIGNAL
from meltwatch_stream.settings import Settings
from meltwatch_stream.settings.schema import RecipeSettings
from meltwatch_stream.store import models, recipes
from meltwatch_stream.store.folder import DataFolder, Db, get_state, set_state
from meltwatch_stream.store.recipes import Choice

log = logging.getLogger("meltwatch")


class RecipeLoader:
    def __init__(self, settings: Settings) -> None:
        """Read every recipe's model file, so that a bad one is refused before anything starts."""
        self._settings = settings
        self._model = lru_cache(maxsize=4)(self._load_model)
        self._recipes = settings.all_recipes()
        self._files = {
            name: Model.load(each.model, settings.device)
            for name, each in self._recipes.items()
            if each.model
        }
        pools = [each.pool for each in self._recipes.values()]
        if any(each.melting_c is not None and not each.temperature for each in pools):
            raise InputError('pool.melting_c needs pool.temperature, such as "celsius"')
        if settings.recipe is not None and settings.recipe not in self._recipes:
            raise InputError(
                f"recipe is {settings.recipe!r}, but the settings have: {', '.join(self._recipes)}"
            )

    def open(self, folder: DataFolder) -> tuple[str, Choice]:
        """Bring the folder up to date with the settings, and return the recipe to start with."""
        name, choice = self._register(folder)
        if self._settings.recipe not in (None, name):
            log.warning("going on with recipe %s, which was selected since the last start", name)
        if name in self._files and self._files[name].id != choice.model:
            log.warning(
                "using model %s, which replaced %s in this data folder; "
                "`meltwatch models rollback` undoes that",
                choice.model,
                self._recipes[name].model,
            )
        elif name not in self._files and choice.model:
            log.info("using model %s, the active one in %s", choice.model, folder.path)
        return name, choice

    def add_models(self, folder: DataFolder) -> None:
        for name, model in self._files.items():
            models.add(folder, model, self._recipes[name].model or Path())

    def rehearse(self, folder: DataFolder) -> tuple[str, Choice]:
        """What `open` would return, without a write."""
        self._registry = folder.registry
        with folder.rehearsing() as db:
            return self.configure(db)

    def preview(self, folder: DataFolder | None) -> Recipe:
        """The recipe that a monitor would start with, leaving the folder as it is."""
        with tempfile.TemporaryDirectory() as scratch:
            return self.load(*self.rehearse(folder or DataFolder(scratch, create=True)))

    def as_configured(self, folder: DataFolder) -> Recipe:
        """As `open` and `load`, but with the settings' own model, or none, whatever is active."""
        name, choice = self._register(folder)
        model = self._files[name].id if name in self._files else None
        if model != choice.model:
            choice = replace(choice, model=model, threshold=self._recipes[name].threshold)
        return self.load(name, replace(choice, shadow=None, upcoming=None))

    def _register(self, folder: DataFolder) -> tuple[str, Choice]:
        self._registry = folder.registry
        self.add_models(folder)
        with folder.writing() as db:
            return self.configure(db)

    def _load_model(self, model_id: str) -> Model:
        configured = {model.id: model for model in self._files.values()}
        return configured.get(model_id) or self._registry.load(model_id, self._settings.device)

    def configure(self, db: Db) -> tuple[str, Choice]:
        configured = {
            name: Choice(
                model=self._files[name].id if each.model else None,
                threshold=each.threshold,
                region=each.camera.model_dump(mode="json")["region"],
                mm_per_px=each.pool.mm_per_px,
                mask=each.pool.mask,
                melting_c=each.pool.melting_c,
                temperature=each.pool.temperature,
                bands=_bands(each),
            )
            for name, each in self._recipes.items()
        }
        recipes.configure(db, configured)
        name, named = recipes.selected(db), self._settings.recipe
        if named and (named != get_state(db, "configured recipe") or name not in configured):
            name = named
        set_state(db, "configured recipe", named)
        if name not in configured:
            raise InputError(
                f"recipe {name!r} was last selected, but the settings no longer have it; "
                f"name one with --recipe: {', '.join(configured)}"
            )
        if name != get_state(db, "recipe", name):
            recipes.select(db, recipes.SETTINGS, name)
        set_state(db, "recipe", name)
        return recipes.choice(db)

    def load(self, name: str, choice: Choice) -> Recipe:
        own = self._recipes[name]
        model = self._model(choice.model) if choice.model else None
        shadow = self._model(choice.shadow) if choice.shadow else None
        # The same step that the data folder takes when the job ends.
        after_job = self.load(name, choice.with_model(choice.upcoming)) if choice.upcoming else None
        threshold = choice.threshold
        if threshold is None:
            threshold = model.info.threshold if model else 1.0
        camera = CameraSettings.model_validate(own.camera.model_dump() | {"region": choice.region})
        pool = own.pool.model_copy(update={"mm_per_px": choice.mm_per_px, "mask": choice.mask})
        return Recipe(
            name, model, threshold, camera, pool, shadow, after_job, choice.bands, own.acceptance
        )


def _bands(recipe: RecipeSettings) -> dict[str, Band]:
    edges = {name: getattr(recipe.pool, name) for name in POOL_MEASURES}
    edges |= {SIGNAL + name: each for name, each in recipe.signal_bands.items()}
    return {name: Band(*each) for name, each in edges.items() if each}
