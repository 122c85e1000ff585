"""From names in the settings to learners and balancers. Networks are imported only on demand."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from typing import Any

from meltwatch_models.errors import InputError
from meltwatch_training.arrays import Images, Reals
from meltwatch_training.balancers.balancer import Balancer
from meltwatch_training.balancers.cada import Cada
from meltwatch_training.balancers.copying import Cos, Rda, Ros
from meltwatch_training.balancers.smote import Smote
from meltwatch_training.balancers.unbalanced import Unbalanced
from meltwatch_training.data.thumbnails import thumbnails
from meltwatch_training.learners.learner import Learner
from meltwatch_training.learners.mnd import Mnd
from meltwatch_training.learners.polar_forest import PolarForest
from meltwatch_training.settings import PRETRAINED_PREFIX, TrainSettings


@dataclass(frozen=True)
class Candidate:
    """One way to train: what `auto` chooses."""

    model: str
    side: int
    rotation_deg: float
    balance: str

    def __str__(self) -> str:
        balance = "no balancing" if self.balance == "none" else self.balance.upper()
        return f"{self.model}, side {self.side}, ±{self.rotation_deg:g}°, {balance}"


@dataclass(frozen=True)
class Family:
    """What training needs to know about a learner before loading it. Preferred values first."""

    sides: tuple[int, ...]
    rotations_deg: tuple[float, ...]
    novelty_weight: float = 0
    steps: int | None = None
    extra: str = ""
    needs: tuple[str, ...] = ()

    @property
    def installed(self) -> bool:
        return all(find_spec(module) for module in self.needs)

    @property
    def remedy(self) -> str:
        return f'install it in the meltwatch checkout with: pip install ".[{self.extra}]"'


FAMILIES = {
    "flaw-cnn": Family((128,), (180, 15), 4, 160, "deep", ("torch",)),
    "cnn": Family((64, 32), (15, 180), 4, 300, "deep", ("torch",)),
    "polar-forest": Family((64,), (15, 180), 2),
    "mnd": Family((64, 32), (0, 15)),
}
"""In the order that `auto` prefers when validation cannot tell them apart."""

_PRETRAINED = Family((224,), (15,), 0, 60, "pretrained", ("torch", "timm", "onnxscript"))


def family_of(model: str) -> Family:
    """`InputError` if the learner's libraries are missing."""
    family = _PRETRAINED if model.startswith(PRETRAINED_PREFIX) else FAMILIES[model]
    if not family.installed:
        raise InputError(f"{model} needs the `{family.extra}` extra; {family.remedy}")
    return family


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
    steps = resolve(recipe, settings).steps
    if steps is None:
        return Mnd() if recipe.model == "mnd" else PolarForest()
    if recipe.model == "cnn":
        from meltwatch_training.learners.cnn import Cnn

        return Cnn(recipe.rotation_deg, steps, settings.device)
    if recipe.model == "flaw-cnn":
        from meltwatch_training.learners.flaw_cnn import FlawCnn

        return FlawCnn(recipe.rotation_deg, steps, settings.device, shared)
    from meltwatch_training.learners.transfer import Transfer

    name = recipe.model.removeprefix(PRETRAINED_PREFIX)
    return Transfer(name, recipe.rotation_deg, steps, settings.weights, settings.device)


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
