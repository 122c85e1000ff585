"""Loading recipes: the settings, overlaid with what the data folder says is in force."""

import logging
from functools import lru_cache

from meltwatch_models.errors import InputError
from meltwatch_models.model import Model
from meltwatch_stream.camera.settings import CameraSettings
from meltwatch_stream.recipe import Recipe
from meltwatch_stream.settings import Settings
from meltwatch_stream.store import recipes
from meltwatch_stream.store.folder import DataFolder, get_state, set_state
from meltwatch_stream.store.recipes import Choice

log = logging.getLogger("meltwatch")


class Cookbook:
    def __init__(self, settings: Settings) -> None:
        """Read every recipe's model file, so that a bad one is refused before anything starts."""
        self._settings = settings
        self._recipes = settings.all_recipes()
        self._files = {
            name: Model.load(each.model) for name, each in self._recipes.items() if each.model
        }
        if settings.recipe is not None and settings.recipe not in self._recipes:
            raise InputError(
                f"recipe is {settings.recipe!r}, but the settings have: {', '.join(self._recipes)}"
            )

    def open(self, folder: DataFolder) -> tuple[str, Choice]:
        """Bring the folder up to date with the settings, and return the recipe to start with."""
        self._model = lru_cache(maxsize=4)(
            lambda model_id: folder.registry.load(model_id, self._settings.device)
        )
        for model in self._files.values():
            folder.registry.add(model)
        configured = {
            name: Choice(
                model=self._files[name].id if each.model else None,
                threshold=each.threshold,
                region=each.camera.model_dump(mode="json")["region"],
                mm_per_px=each.pool.mm_per_px,
            )
            for name, each in self._recipes.items()
        }
        with folder.writing() as db:
            recipes.configure(db, configured)
            name = self._settings.recipe or recipes.selected(db)
            if name not in configured:
                raise InputError(
                    f"recipe {name!r} was last selected, but the settings no longer have it; "
                    f"name one with --recipe: {', '.join(configured)}"
                )
            if name != get_state(db, "recipe", name):
                recipes.select(db, recipes.SETTINGS, name)
            set_state(db, "recipe", name)
            _, choice = recipes.choice(db)
        if configured[name].model not in (None, choice.model):
            log.warning(
                "using model %s, which replaced %s in this data folder; "
                "`meltwatch models rollback` undoes that",
                choice.model,
                self._recipes[name].model,
            )
        return name, choice

    def load(self, name: str, choice: Choice) -> Recipe:
        own = self._recipes[name]
        model, shadow, upcoming = (
            self._model(each) if each else None
            for each in (choice.model, choice.shadow, choice.upcoming)
        )
        threshold = choice.threshold
        if threshold is None:
            threshold = model.info.threshold if model else 1.0
        camera = CameraSettings.model_validate(own.camera.model_dump() | {"region": choice.region})
        pool = own.pool.model_copy(update={"mm_per_px": choice.mm_per_px})
        return Recipe(name, model, threshold, camera, pool, shadow, upcoming)
