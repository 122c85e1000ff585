"""The common classifiers on raw pixels, with scikit-learn's defaults."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from meltwatch_training.arrays import Images, Ints, Mask, Reals
from meltwatch_training.learners.batches import PixelScale

COMMON: dict[str, Callable[[int], Any]] = {
    "logistic": lambda seed: LogisticRegression(max_iter=2000),
    "plain-svm": lambda seed: SVC(),
    "neighbours": lambda seed: KNeighborsClassifier(),
    "bayes": lambda seed: GaussianNB(),
    "forest": lambda seed: RandomForestClassifier(random_state=seed),
}


def answer_on_pixels(
    name: str, images: Images, labels: Ints, tests: Images, seed: int
) -> tuple[Reals, Mask]:
    """The scores of `tests`, and the classifier's own decisions."""
    levels = PixelScale.of(images)
    pixels, unseen = (levels.standardise(each).reshape(len(each), -1) for each in (images, tests))
    if not np.ptp(pixels, axis=0).any():  # naive Bayes would divide by zero
        return np.zeros(len(tests)), np.zeros(len(tests), bool)
    classifier = COMMON[name](seed).fit(pixels, labels)
    if hasattr(classifier, "decision_function"):
        score = classifier.decision_function(unseen)
    elif hasattr(classifier, "predict_joint_log_proba"):
        # Over thousands of pixels the probabilities round to 0 and 1, which ranks nothing.
        score = np.diff(classifier.predict_joint_log_proba(unseen))[:, 0]
    else:
        score = classifier.predict_proba(unseen)[:, 1] - 0.5
    return score, score > 0
