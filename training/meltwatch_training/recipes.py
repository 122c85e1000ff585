"""From names in the settings to learners and balancers."""

from dataclasses import dataclass

from meltwatch_training.balancers.balancer import Balancer
from meltwatch_training.balancers.cada import Cada
from meltwatch_training.balancers.unbalanced import Unbalanced
from meltwatch_training.learners.learner import Learner
from meltwatch_training.learners.polar_forest import PolarForest
from meltwatch_training.settings import TrainSettings


@dataclass(frozen=True)
class Recipe:
    """One way to train: what `auto` chooses."""

    model: str
    side: int
    rotation_deg: float

    def __str__(self) -> str:
        return f"{self.model}, side {self.side}, ±{self.rotation_deg:g}°"


def make_learner(recipe: Recipe, settings: TrainSettings) -> Learner:
    return PolarForest()


def make_balancer(settings: TrainSettings, seed: int) -> Balancer:
    if settings.balance == "none":
        return Unbalanced()
    return Cada(majority=0, random_state=seed)
