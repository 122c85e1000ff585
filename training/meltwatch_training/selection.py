"""Choosing the learner, the input size and the rotation range by grouped validation."""

from meltwatch_training.arrays import Progress
from meltwatch_training.figures import Ranking
from meltwatch_training.recipes import Recipe
from meltwatch_training.settings import TrainSettings
from meltwatch_training.validation import BASE_SIDE, OutOfFold, Validation

ROTATIONS_DEG = (15.0, 180.0)


def sides_to_try(settings: TrainSettings) -> set[int]:
    return {BASE_SIDE, settings.side or BASE_SIDE}


def select(validation: Validation, progress: Progress) -> OutOfFold:
    settings = validation.settings
    angles = ROTATIONS_DEG if settings.rotation_deg is None else (settings.rotation_deg,)
    tried = []
    for angle in angles:
        recipe = Recipe("polar-forest", settings.side or BASE_SIDE, angle)
        step, folds = f"Validating {recipe}", len(validation.splits)
        tried.append(validation.try_recipe(recipe, lambda fold: progress(step, fold, folds)))  # noqa: B023

    def merit(result: OutOfFold) -> float:
        defect = validation.labels[result.indices] > 0
        return Ranking(result.margin, defect).summary()[0] if defect.any() else 0

    return max(tried, key=merit)
