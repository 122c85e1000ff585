"""What the accuracy benchmark compares: meltwatch, the CADA paper's pipeline, and ResNet-50."""

import time
from functools import cache, partial
from typing import Any

import cv2
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.accuracy_splits import Case
from benchmarks.verdict_peers import kernel_svm
from meltwatch_training import Cada, Dataset, TrainSettings, evaluate, train
from meltwatch_training.data.survey import frame_digest
from meltwatch_training.fitting import thresholds
from meltwatch_training.learners.batches import PixelScale

RESNET, VGG, PRETRAINED_SIDE = "resnet50.a1_in1k", "vgg16.tv_in1k", 224
Result = dict[str, Any]


def meltwatch(case: Case, **settings: Any) -> Result:
    started = time.process_time()
    training = train(case.train, TrainSettings(**{"seed": case.seed} | settings))
    seconds = time.process_time() - started
    tested, point = evaluate(training.model, case.test), training.point
    score, novelty = tested.scored.score.astype(float), tested.novelty
    weight = training.result.scorers[0][1].novelty_weight * point.calibration.slope
    odds = np.log(score + 1e-30) - np.log1p(1e-7 - score)
    return {
        "score": score.tolist(),
        "novelty": novelty.tolist(),
        "without_novelty": (odds - weight * np.log(novelty + 1e-3)).tolist(),
        "threshold": point.threshold,
        "threshold_for_10": thresholds.for_false_alarms(point.good_scores, 0.1),
        "promised": [point.false_alarm_rate, *point.rate_interval],
        "recipe": str(training.result.recipe),
        "skipped": [
            f"{each.recipe}: {each.skipped}" for each in training.search.trials if each.skipped
        ],
        "settings": training.card.settings.model_dump(mode="json"),
        "latency_us": training.latency_us,
        "processor_s": seconds,
    }


def plain_svm(case: Case) -> Result:
    script = kernel_svm(_read(case.train), case.train.labels > 0)
    return {"score": script(_read(case.test)).tolist()}


def paper(case: Case, balanced: bool) -> Result:
    """130 trees on the projections of the full-size polar image, with the paper's own CADA."""
    frames, labels = np.stack(_read(case.train)), case.train.labels > 0
    if balanced:
        embed = partial(_deep_features, VGG, PixelScale.of(frames))
        cada = Cada(180, spread=0, embed=embed, random_state=case.seed)
        groups = [each.group or each.name for each in case.train.examples]
        frames, labels = cada.fit_resample(frames, labels, groups=groups)
    forest = RandomForestClassifier(130, random_state=case.seed)
    forest.fit([_projections(frame) for frame in frames], labels)
    tested = [_projections(frame) for frame in _read(case.test)]
    return {"score": forest.predict_proba(tested)[:, 1].tolist()}


def _projections(frame: np.ndarray) -> np.ndarray:
    centre, radius = (frame.shape[1] / 2, frame.shape[0] / 2), min(frame.shape) // 2
    flags = cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS
    polar = cv2.warpPolar(frame, (radius, 360), centre, radius, flags)
    return np.concatenate([polar.sum(axis=0), polar.sum(axis=1)])


def resnet(case: Case) -> Result:
    """Frozen ImageNet features and a class-balanced logistic regression."""
    frames = _read(case.train)
    levels = PixelScale.of(np.stack([_resized(frame) for frame in frames]))
    regression = LogisticRegression(class_weight="balanced", max_iter=1000)
    classifier = make_pipeline(StandardScaler(), regression)
    classifier.fit(_deep_features(RESNET, levels, frames), case.train.labels > 0)
    tested = _deep_features(RESNET, levels, _read(case.test))
    return {"score": classifier.decision_function(tested).tolist()}


_features: dict[tuple[str, str], np.ndarray] = {}
_levels: dict[tuple[str, np.dtype], PixelScale] = {}


def _deep_features(name: str, levels: PixelScale, frames: Any) -> np.ndarray:
    """Each frame's features are computed once, so the first case of a bit depth sets the scale."""
    levels, rows = _levels.setdefault((name, frames[0].dtype), levels), []
    for frame in frames:
        key = name, frame_digest(frame)
        if key not in _features:
            _features[key] = _backbone(name).features(levels.standardise(_resized(frame)[None]))[0]
        rows.append(_features[key])
    return np.stack(rows)


@cache
def _backbone(name: str) -> Any:
    from meltwatch_training.learners.backbone import Backbone

    return Backbone(name, None)


def _resized(frame: np.ndarray) -> np.ndarray:
    return cv2.resize(frame, (PRETRAINED_SIDE,) * 2, interpolation=cv2.INTER_AREA)


def _read(dataset: Dataset) -> list[np.ndarray]:
    return [example.read() for example in dataset.examples]
