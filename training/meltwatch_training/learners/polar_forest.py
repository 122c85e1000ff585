"""The CADA paper's classifier: a random forest on polar projections."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from meltwatch_models.frames import Floats
from meltwatch_training.arrays import Images, Ints
from meltwatch_training.export.graph import ML_DOMAIN, Graph
from meltwatch_training.learners.forest import Forest
from meltwatch_training.learners.learner import Evidence, Lesson
from meltwatch_training.learners.polar import PolarFeatures

_VOTE_FLOOR = 0.01
"""Added to each class's share of the votes, so that a unanimous forest has finite logits."""


def make(lesson: Lesson) -> "PolarForest":
    return PolarForest()


@dataclass(frozen=True)
class PolarForest:
    trees: int = 130
    max_leaves: int = 256
    """Bounds the time per frame however many frames there are."""
    rotates = False

    def fit(self, images: Images, labels: Ints, classes: int, seed: int) -> "FittedForest":
        polar = PolarFeatures.for_images(images)
        features = polar(images)
        forest = Forest.grow(features, labels, self.trees, seed, self.max_leaves)
        good = features[labels == 0]
        spread = good.std(axis=0) + 0.01 * good.std() + 1
        return FittedForest(polar, forest, classes, good.mean(axis=0), 1 / spread)


@dataclass(frozen=True)
class FittedForest:
    polar: PolarFeatures
    forest: Forest
    classes: int
    centre: Floats
    scale: Floats
    scales_embedding = False

    def predict(self, images: Images) -> Evidence:
        features = self.polar(images)
        votes = np.zeros((len(images), self.classes), np.float32)
        votes[:, self.forest.classes] = self.forest.votes(features)
        return Evidence(np.log(votes + _VOTE_FLOOR), (features - self.centre) * self.scale)

    def write(self, graph: Graph, image: str) -> tuple[str, str]:
        features = self.polar.write(graph, image)
        # The trees vote for the defect classes only: a single target is ONNX Runtime's fast case.
        kinds = max(self.classes - 1, 1)
        defects = graph.op(
            "TreeEnsembleRegressor", features, domain=ML_DOMAIN, n_targets=kinds, **self._trees()
        )
        to_votes = np.hstack([-np.ones((kinds, 1)), np.eye(kinds)])[:, : self.classes]
        votes = graph.op("Gemm", defects, to_votes, np.eye(self.classes)[0] + _VOTE_FLOOR)
        embedding = graph.op("Mul", graph.op("Sub", features, self.centre), self.scale)
        return graph.op("Log", votes), embedding

    def _trees(self) -> dict[str, list[Any]]:
        """The forest as the attribute lists of ONNX's tree operator."""
        lists: dict[str, list[Any]] = defaultdict(list)
        for number, tree in enumerate(self.forest.trees):
            is_leaf = tree.children_left < 0
            lists["nodes_treeids"] += [number] * tree.node_count
            lists["nodes_nodeids"] += range(tree.node_count)
            lists["nodes_modes"] += np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist()
            lists["nodes_featureids"] += tree.feature.clip(0).tolist()
            # Features are whole numbers, and float32 cannot hold every midpoint between two.
            lists["nodes_values"] += np.floor(tree.threshold).tolist()
            lists["nodes_truenodeids"] += tree.children_left.clip(0).tolist()
            lists["nodes_falsenodeids"] += tree.children_right.clip(0).tolist()
            leaves = np.flatnonzero(is_leaf)
            shares = np.zeros((len(leaves), max(self.classes, 2)))
            shares[:, self.forest.classes] = self.forest.shares(tree)[leaves]
            shares /= len(self.forest.trees)
            for target, weights in enumerate(shares.T[1:]):
                lists["target_treeids"] += [number] * len(leaves)
                lists["target_nodeids"] += leaves.tolist()
                lists["target_ids"] += [target] * len(leaves)
                lists["target_weights"] += weights.tolist()
        return lists
