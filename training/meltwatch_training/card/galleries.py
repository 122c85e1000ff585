"""The frames that a card shows: the worst mistakes, and CADA's clusters."""

from dataclasses import dataclass

import numpy as np

from meltwatch_training.balancers.cada import Cada, Cluster
from meltwatch_training.card.pictures import Darkroom
from meltwatch_training.fitting.operating_point import OperatingPoint
from meltwatch_training.fitting.validation import BASE_SIDE, OutOfFold, Validation
from meltwatch_training.heat_map import occlusion

_MISTAKES = 6
_CLUSTERS = 12
_MEMBERS = 6


@dataclass(frozen=True)
class GalleryFrame:
    name: str
    label: str
    group: str
    score: float
    flagged: bool
    picture: str
    heat: str


@dataclass(frozen=True)
class ShownCluster:
    cluster: Cluster
    label: str
    members: list[tuple[str, str]]
    """The name and picture of the first few."""


class Galleries:
    def __init__(self, validation: Validation, result: OutOfFold, point: OperatingPoint) -> None:
        self._validation, self._result, self._point = validation, result, point
        self._examples = validation.dataset.examples
        self._darkroom = Darkroom.for_images(validation.survey.images[BASE_SIDE])

    def worst(self, defects: bool) -> list[GalleryFrame]:
        """The defects that scored lowest in validation, or the good frames that scored highest."""
        scored = self._point.scored
        among = np.flatnonzero(scored.defect == defects)
        order = np.argsort(scored.score[among] * (1 if defects else -1), kind="stable")
        return [self._show(position) for position in among[order[:_MISTAKES]]]

    def _show(self, position: int) -> GalleryFrame:
        """The heat map is that of the fold's own model, which had not seen the frame."""
        point, result = self._point, self._result
        index = point.indices[position]
        scorer = next(scorer for tested, scorer in result.scorers if index in tested)
        survey, side = self._validation.survey, result.recipe.side
        heat = occlusion(
            lambda images: (
                point.calibration.slope * scorer.read(images, np.arange(len(images))).margin
            ),
            survey.images[side][index].astype(np.float32),
        )
        example, score = self._examples[index], float(point.scored.score[position])
        frame = (whole := example.read())[survey.preparations[side].crop_of(whole)]
        pictures = self._darkroom.picture(frame), self._darkroom.picture(frame, heat)
        return GalleryFrame(
            example.name, example.label, example.group, score, score >= point.threshold, *pictures
        )

    def clusters(self) -> tuple[list[ShownCluster], int]:
        """The clusters of the final fit that got the most copies, and how many there are in all."""
        validation = self._validation
        cada = validation.balancer(self._result.recipe.balance)
        if not isinstance(cada, Cada):
            return [], 0
        frames, shown = validation.frames(), []
        for cluster in sorted(cada.clusters_, key=lambda each: -each.copies)[:_CLUSTERS]:
            examples = [self._examples[frames[member]] for member in cluster.members[:_MEMBERS]]
            members = [(each.name, self._darkroom.picture(each.read())) for each in examples]
            shown.append(ShownCluster(cluster, validation.dataset.classes[cluster.label], members))
        return shown, len(cada.clusters_)
