"""The fits of the balance study: every balancer on one case."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from meltwatch_training.arrays import Images, Mask, Reals
from meltwatch_training.balancers.balancer import Balancer
from meltwatch_training.balancers.cada import Cada
from meltwatch_training.balancers.copying import Cos
from meltwatch_training.fitting.candidates import Candidate, make_balancer
from meltwatch_training.fitting.validation import BASE_SIDE
from meltwatch_training.learners.forest import Forest
from meltwatch_training.learners.polar_forest import PolarForest
from meltwatch_training.studies.cases import Case
from meltwatch_training.studies.frames import StudyFrames
from meltwatch_training.studies.learning import answer_as_train, fit_balancer
from meltwatch_training.studies.settings import BalanceSettings
from meltwatch_training.studies.tasks import Arrays


class Method(NamedTuple):
    balance: str
    rotation_deg: float | None
    """None where neither the balancer nor the learner turns frames."""

    @property
    def name(self) -> str:
        return "None" if self.balance == "none" else self.balance.upper()

    def __str__(self) -> str:
        return self.name + (f" ±{self.rotation_deg:g}°" if self.rotation_deg else "")


@dataclass(frozen=True)
class BalanceData:
    """What all cases share. A frame's features and embedding are computed once, beforehand."""

    settings: BalanceSettings
    methods: list[Method]
    frames: StudyFrames
    side: int
    describe: Callable[[Images], Reals]
    features: Reals
    embeddings: Reals


def fit_case(data: BalanceData, case: Case) -> Arrays:
    """Scores and decisions, (methods, test frames). One choice of copies serves every range."""
    names = {method.balance for method in data.methods}
    balancers = {
        name: fit_balancer(_balancer(name, data, case), data.frames, case) for name in names
    }
    answers, reused = [], dict[Any, Any]()
    for name, angle in data.methods:
        if data.settings.model == "polar-forest":
            balancers[name].max_angle_deg = angle or 0
            answers.append(_answer_by_forest(balancers[name], data, case))
        else:
            recipe = Candidate(data.settings.model, data.side, angle or 0, name)
            settings = data.settings.for_train()
            answers.append(
                answer_as_train(recipe, settings, balancers[name], data.frames, case, reused)
            )
    score, flagged = zip(*answers, strict=True)
    return {"score": np.array(score), "flagged": np.array(flagged)}


def _balancer(name: str, data: BalanceData, case: Case) -> Balancer:
    balancer = make_balancer(name, data.settings.for_train(), case.seed)
    if not isinstance(balancer, Cos | Cada):
        return balancer
    # Balancers ask by picture, so the frames' known values are looked up by their pixels.
    small = data.frames.images[BASE_SIDE]
    known = {small[index].tobytes(): index for index in case.train}
    balancer.embed = lambda images: data.embeddings[[known[each.tobytes()] for each in images]]
    if isinstance(balancer, Cada):
        balancer.describe = lambda _: data.features[case.train]
        if data.settings.preset == "paper":
            balancer.trees, balancer.spread = PolarForest.trees, 0
    return balancer


def _answer_by_forest(balancer: Balancer, data: BalanceData, case: Case) -> tuple[Reals, Mask]:
    """`PolarForest`'s votes, with features computed for the added frames only."""
    images = data.frames.images[data.side][case.train]
    balanced, labels = balancer.resample(images, data.frames.labels[case.train])
    features = data.features[case.train]
    if len(balanced) > len(images):
        features = np.vstack([features, data.describe(balanced[len(images) :])])
    leaves = None if data.settings.preset == "paper" else PolarForest.max_leaves
    forest = Forest.grow(features, labels, PolarForest.trees, case.seed, leaves)
    votes = forest.votes(data.features[case.test])[:, 1]
    return votes, votes > 0.5
