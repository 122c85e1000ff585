"""Filling the card's template. Names and labels are escaped."""

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, Template

from meltwatch_models.model import Model
from meltwatch_training.card.charts import precision_recall, reliability
from meltwatch_training.card.galleries import Galleries
from meltwatch_training.card.summary import Card
from meltwatch_training.data.dataset import GOOD_NAMES
from meltwatch_training.figures import Rate
from meltwatch_training.fitting import thresholds
from meltwatch_training.fitting.operating_point import OperatingPoint
from meltwatch_training.fitting.validation import OutOfFold, Validation

_OTHER_RATES = (0.001, 0.01, 0.05, 0.1)


def template(name: str, package: str = __package__) -> Template:
    """A template of `package`, which may include the card's style sheet."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(each, ".") for each in (package, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "rough": rough}
    return environment.get_template(name)


def render_card(
    training: object,
    model: Model,
    card: Card,
    validation: Validation,
    result: OutOfFold,
    point: OperatingPoint,
) -> str:
    """The whole page, with its pictures inside it. Only the template reads `training`."""
    figures, galleries = card.validation, Galleries(validation, result, point)
    clusters, cluster_count = galleries.clusters()
    return template("card.html").render(
        training=training,
        model=model,
        info=model.info,
        card=card,
        figures=figures,
        point=point,
        own_good_name=model.info.classes[0] not in GOOD_NAMES,
        learned=len(validation.frames()),
        curve=precision_recall(point.scored) if figures.recall else None,
        reliability=reliability(point.scored) if figures.recall else [],
        alternatives=_alternatives(point),
        groups=figures.groups,
        group_count=len(set(point.scored.groups)),
        misses=galleries.worst(defects=True),
        false_alarms=galleries.worst(defects=False),
        clusters=clusters,
        cluster_count=cluster_count,
    )


def _alternatives(point: OperatingPoint) -> list[tuple[float, float, Rate | None]]:
    """Thresholds that the data can support, with their false-alarm rate and recall."""
    good = point.good_scores
    defects = point.scored.only(point.scored.defect)
    groups = np.unique(defects.groups, return_inverse=True)[1]
    levels = {point.threshold, *(thresholds.for_false_alarms(good, rate) for rate in _OTHER_RATES)}
    return [
        (level, thresholds.expected_rate(good, level), Rate.of(defects.score >= level, groups))
        for level in sorted(levels, reverse=True)
    ]


def percent(share: float) -> str:
    """As many digits as a share from a few hundred frames deserves."""
    value = 100 * share
    return f"{value:.2g}%" if value < 10 else f"{value:.0f}%" if value < 99 else f"{value:.3g}%"


def rough(count: float) -> str:
    """Two significant digits, with thousands separated."""
    return f"{float(f'{count:.2g}'):,.10g}"
