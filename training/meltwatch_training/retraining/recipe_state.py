"""Where a recipe stands: its active model, and the labels that bear on it."""

from functools import cache
from typing import NamedTuple

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_models.model import Model
from meltwatch_stream.store import models, recipes
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.labelling.labelled import (
    LabelledFrame,
    Setup,
    labelled_frames,
    of_one_setup,
)


class RecipeState(NamedTuple):
    recipe: str
    active: Model | None
    threshold: float | None
    """An operator's own, if one is in force."""
    frames: list[LabelledFrame]
    """Those that the active model can judge; without one, those taken like the newest."""
    misfits: int
    set_aside: Model | None = None
    """The model that a change of region has left the recipe without."""

    @classmethod
    def read(cls, folder: DataFolder, recipe: str | None) -> "RecipeState":
        with folder.reading() as db:
            name, choice = recipes.choice(db, recipe)
            found, aside = list(labelled_frames(db, name)), models.set_aside(db, name)
        if choice.model is None:
            # Until a frame of the new region is labelled, the newest would be one of the old.
            since_us = aside[1] if aside else 0
            current = any(each.t_us >= since_us for each in found)
            active, frames = None, of_one_setup(found, name) if current else []
        else:
            active, fits = folder.registry.load(choice.model), cache(_fits)
            frames = [each for each in found if fits(active, each.setup)]
        set_aside = folder.registry.load(aside[0]) if aside else None
        return cls(name, active, choice.threshold, frames, len(found) - len(frames), set_aside)


def _fits(model: Model, setup: Setup) -> bool:
    try:
        model.check([np.empty(setup.size, setup.pixel_type)], setup.capture)
    except InputError:
        return False
    return True
