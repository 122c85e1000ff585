"""From names in the settings to learners and balancers. Networks are imported only on demand."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib import import_module
from typing import Any

from meltwatch_training.arrays import Images, Reals
from meltwatch_training.balancers.balancer import Balancer
from meltwatch_training.balancers.cada import Cada
from meltwatch_training.balancers.copying import Cos, Rda, Ros
from meltwatch_training.balancers.smote import Smote
from meltwatch_training.balancers.unbalanced import Unbalanced
from meltwatch_training.data.thumbnails import thumbnails
from meltwatch_training.learners.families import PRETRAINED_PREFIX, family_of
from meltwatch_training.learners.learner import Learner, Lesson
from meltwatch_training.settings import TrainSettings


@dataclass(frozen=True)
class Candidate:
    """One way to train: what `auto` chooses."""

    model: str
    side: int
    rotation_deg: float
    balance: str

    def __str__(self) -> str:
        if self.model == "imported":
            return self.model
        balance = "no balancing" if self.balance == "none" else self.balance.upper()
        return f"{self.model}, side {self.side}, ±{self.rotation_deg:g}°, {balance}"


def resolve(recipe: Candidate, settings: TrainSettings) -> TrainSettings:
    """The settings that name this recipe and leave nothing about it open."""
    family = family_of(recipe.model)
    weight = family.novelty_weight if settings.novelty_weight is None else settings.novelty_weight
    steps = family.steps and (settings.steps or family.steps)
    return settings.model_copy(
        update=asdict(recipe) | {"steps": steps, "novelty_weight": float(weight)}
    )


def make_learner(recipe: Candidate, settings: TrainSettings, shared: dict[Any, Any]) -> Learner:
    """`shared` lets learners of one data set reuse each other's work."""
    module = import_module(f"meltwatch_training.learners.{family_of(recipe.model).module}")
    make: Callable[[Lesson], Learner] = module.make
    steps = resolve(recipe, settings).steps or 0
    return make(
        Lesson(recipe.model, recipe.rotation_deg, steps, settings.device, settings.weights, shared)
    )


def make_balancer(name: str, settings: TrainSettings, seed: int) -> Balancer:
    if name == "none":
        return Unbalanced()
    if name in ("cos", "cada"):
        kind = Cos if name == "cos" else Cada
        return kind(majority=0, random_state=seed, embed=make_embedding(settings))
    plain: dict[str, type[Rda | Smote]] = {"ros": Ros, "rda": Rda, "smote": Smote}
    return plain[name](majority=0, random_state=seed)


def make_embedding(settings: TrainSettings) -> Callable[[Images], Reals]:
    if not settings.embedding.startswith(PRETRAINED_PREFIX):
        return thumbnails
    family_of(settings.embedding)
    from meltwatch_training.learners.backbone import PretrainedEmbedding

    return PretrainedEmbedding(settings.embedding.removeprefix(PRETRAINED_PREFIX), settings.weights)
