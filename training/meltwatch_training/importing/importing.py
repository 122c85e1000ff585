"""From a foreign classifier and labelled frames to a checked model file."""

import hashlib
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Size
from meltwatch_stream.store.labelling.labels import means_good
from meltwatch_training.arrays import Progress, Reals, silent
from meltwatch_training.card.summary import Card
from meltwatch_training.data.dataset import Dataset, class_name
from meltwatch_training.data.splits import cap_classes
from meltwatch_training.data.survey import Survey
from meltwatch_training.figures import Ranking
from meltwatch_training.fitting.candidates import Candidate
from meltwatch_training.fitting.operating_point import OperatingPoint
from meltwatch_training.fitting.scorer import Scorer
from meltwatch_training.fitting.selection import Search, Trial
from meltwatch_training.fitting.validation import BASE_SIDE, Validation
from meltwatch_training.importing.foreign import ForeignModel
from meltwatch_training.importing.settings import ImportSettings
from meltwatch_training.importing.wrapped import Scaled, Wrapped
from meltwatch_training.settings import TrainSettings
from meltwatch_training.training import Training, finish, make_card, read_lit

_LEAST_AUC = 0.6
_SAMPLED_PER_CLASS = 64
_UNSEEN = (
    "The classifier was trained elsewhere. If it learned from these frames, or from their layers "
    "or runs, the figures flatter it and its threshold is too low."
)


class ImportedCard(Card):
    """Its `settings` hold only the aim of the threshold, which a retraining then inherits."""

    imported: ImportSettings
    source_sha256: str


class _Unfitted(Validation):
    """Only the novelty is fitted, so only that differs between the folds."""

    def __init__(
        self, dataset: Dataset, frames: Survey, settings: TrainSettings, wrapped: Wrapped
    ) -> None:
        super().__init__(dataset, frames, settings.model_copy(update={"model": "imported"}))
        self._wrapped = wrapped

    def fit(self, recipe: Candidate, fold: int | None = None) -> Scorer:
        frames, images = self.frames(fold), self.survey.images[recipe.side]
        good = frames[self.labels[frames] == 0]
        return Scorer.of(self._wrapped, images, good, len(self.dataset.classes), 0)


def import_model(
    path: Path | str,
    dataset: Dataset,
    settings: ImportSettings | None = None,
    aim: TrainSettings | None = None,
    progress: Progress = silent,
) -> Training:
    """Wrap an ONNX classifier, and set its threshold on frames that it has not learned from.

    Of `aim`, only `false_alarm_rate`, `min_recall` and `fps` count.
    """
    settings, foreign = settings or ImportSettings(), ForeignModel(Path(path))
    aims = {"false_alarm_rate", "min_recall", "fps"}
    aim = TrainSettings(**aim.model_dump(include=aims)) if aim else TrainSettings()
    first = Size(*dataset.examples[0].read().shape[:2])
    size = foreign.size or (Size(*settings.size[::-1]) if settings.size else first)
    recipe = Candidate("imported", _side(first, size), 0, "none")
    with threadpool_limits(1, "blas"):
        sides = {BASE_SIDE, recipe.side}
        dataset, frames, left_out = read_lit(dataset, sides, aim, progress, whole=True)
        if not dataset.labels.any():
            raise InputError("all lit frames are good; add some defects, to try the classifier on")
        scaled = Scaled(foreign, size, settings)
        drawn = cap_classes(dataset.labels, _SAMPLED_PER_CLASS, np.random.default_rng(0))
        sample = frames.images[recipe.side][drawn]
        values = scaled.run(sample)
        dataset, members = _match_classes(dataset, settings.classes, values.shape[1])
        are_probabilities = not foreign.gives_logits and _are_probabilities(values, settings)
        peak = float(np.abs(sample).max(axis=(1, 2)).mean()) or 1.0
        wrapped = Wrapped(scaled, are_probabilities, values.shape[1] == 1, members, peak)
        validation = _Unfitted(dataset, frames, aim, wrapped)
        result = validation.try_recipe(
            recipe, lambda fold: progress("Scoring frames", fold, len(validation.splits))
        )
        search = Search(validation, progress)
        search.trials.append(_trial(validation, recipe))
        point = OperatingPoint.choose(validation, result)
        plain = make_card(validation, point, aim, left_out, [_UNSEEN])
        digest = hashlib.sha256(foreign.path.read_bytes()).hexdigest()
        card = ImportedCard(**dict(plain), imported=settings, source_sha256=digest)
        return finish(validation, result, point, card, search)


def _side(frame: Size, wanted: Size) -> int:
    """The side at which frames are halved as often as they can be, without getting too small."""
    spare = min(frame.height / wanted.height, frame.width / wanted.width)
    halvings = max(0, math.floor(math.log2(spare)))
    return round(math.sqrt(frame.height * frame.width) / (1 << halvings))


def _are_probabilities(values: Reals, settings: ImportSettings) -> bool:
    within = bool(values.min() >= -1e-4 and values.max() <= 1 + 1e-4)
    if settings.output == "probabilities" and not within:
        raise InputError(
            f"the classifier returns {values.min():.3g} to {values.max():.3g}, which are no "
            "probabilities; use --output logits"
        )
    add_up = values.shape[1] == 1 or np.allclose(values.sum(axis=1), 1, atol=1e-3)
    return within and add_up if settings.output == "auto" else settings.output == "probabilities"


def _match_classes(
    dataset: Dataset, given: tuple[str, ...] | None, outputs: int
) -> tuple[Dataset, Reals]:
    """The data under the classifier's names, and which of its classes is which of the data's."""
    count, known = max(outputs, 2), ", ".join(dataset.classes)
    if given is None and count == 2:
        given = dataset.classes if len(dataset.classes) == 2 else (dataset.classes[0], "defect")
    if given is None or len(given) != count:
        raise InputError(
            f"the classifier tells {count} classes apart; name them in the order of its outputs "
            f"with --classes. The frames have {known}"
        )
    good = dataset.classes[0]
    names = [good if means_good(name) else class_name(name) for name in given]
    if names.count(good) != 1 or len(set(names)) < count:
        raise InputError(f"--classes must name {good} once, and each kind of defect once")
    if count == 2:  # every defect is then the one kind that it knows
        kind = names[1 - names.index(good)]
        examples = [replace(e, label=good if e.label == good else kind) for e in dataset.examples]
        dataset = replace(dataset, examples=tuple(examples), classes=(good, kind))
    if missing := [name for name in names if name not in dataset.classes]:
        raise InputError(f"--classes names {missing[0]}, but the frames have only {known}")
    return dataset, np.equal.outer(names, dataset.classes).astype(np.float64)


def _trial(validation: Validation, recipe: Candidate) -> Trial:
    """Wrong scaling or a wrong order of classes gives a model that runs, and finds nothing."""
    everything = np.arange(len(validation.labels))
    margin = validation.fit(recipe).read(validation.survey.images[recipe.side], everything).margin
    precision, auc = Ranking(margin, validation.labels > 0).summary()
    if auc < _LEAST_AUC:
        raise InputError(
            f"the classifier does not tell these frames' defects from the good ones (AUC "
            f"{auc:.2f}); check the order of --classes, and --divide, --mean and --std"
        )
    return Trial(recipe, None, precision, auc)
