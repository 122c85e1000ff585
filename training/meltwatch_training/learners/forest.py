"""scikit-learn's random forest, grown without checking the same input again for every tree."""

from dataclasses import dataclass
from math import isqrt
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from meltwatch_training.arrays import Ints, Reals

_SEEDS = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Forest:
    """`RandomForestClassifier`'s draws and splitting rule, two to four times as fast on small sets.

    With two classes it grows regression trees: squared error on 0 and 1 ranks splits as Gini
    impurity does, and scikit-learn does not inspect a regression's targets.
    """

    trees: list[Any]
    """scikit-learn's `tree_` structures."""
    classes: Ints

    @classmethod
    def grow(
        cls, features: Reals, labels: Ints, trees: int, seed: int, max_leaves: int | None = None
    ) -> Self:
        """Learn from finite (n, channels) features."""
        features = np.ascontiguousarray(features, np.float32)
        classes, targets = np.unique(labels, return_inverse=True)
        kind = DecisionTreeRegressor if len(classes) == 2 else DecisionTreeClassifier
        random, count, grown = np.random.RandomState(seed), len(labels), []
        with config_context(assume_finite=True, skip_parameter_validation=True):
            for tree_seed in random.randint(_SEEDS, size=trees):
                random.seed(tree_seed)
                weights = np.bincount(random.randint(0, count, count), minlength=count)
                random.seed(tree_seed)
                tree = kind(
                    max_features=isqrt(features.shape[1]),
                    max_leaf_nodes=max_leaves,
                    random_state=random,
                )
                grown.append(tree.fit(features, targets, weights, check_input=False).tree_)
        return cls(grown, classes)

    def shares(self, tree: Any) -> Reals:
        """Each node's share of each of `classes`."""
        values = tree.value[:, 0]
        return np.asarray(np.hstack([1 - values, values]) if len(self.classes) == 2 else values)

    def votes(self, features: Reals) -> Reals:
        """(n, classes): the mean over the trees."""
        features = np.ascontiguousarray(features, np.float32)
        total = sum(self.shares(tree)[tree.apply(features)] for tree in self.trees)
        return np.asarray(total / len(self.trees))
