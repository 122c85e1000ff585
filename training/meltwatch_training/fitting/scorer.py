"""A fitted learner with its novelty measure, and the graph that computes the same."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import onnx
from scipy.special import logsumexp

from meltwatch_models.frames import Floats, Size
from meltwatch_models.model import INPUT_NAME
from meltwatch_training.arrays import Images, Ints
from meltwatch_training.export.graph import Graph
from meltwatch_training.fitting.calibration import Calibration
from meltwatch_training.fitting.novelty import Novelty
from meltwatch_training.learners.learner import Evidence, Fitted

_CHUNK = 128
_NOVELTY_FLOOR = 1e-3


class Readings(NamedTuple):
    """What a scorer makes of n frames."""

    margin: Floats
    """The uncalibrated log-odds of any defect; without defect classes, the log of the novelty."""
    kind: Ints
    """The likeliest defect class, counted from 1."""
    novelty: Floats
    embedding: Floats


@dataclass(frozen=True)
class Scorer:
    fitted: Fitted
    novelty: Novelty
    classes: int
    novelty_weight: float

    @classmethod
    def of(
        cls, fitted: Fitted, images: Images, good: Ints, classes: int, novelty_weight: float
    ) -> Self:
        """Add the novelty measure for the good frames `images[good]`."""
        embedding = _predict(fitted, images, good).embedding
        scaled = fitted.scales_embedding
        novelty = Novelty.plain(embedding.shape[1]) if scaled else Novelty.fit(embedding)
        return cls(fitted, novelty, classes, novelty_weight)

    def read(self, images: Images, which: Ints) -> Readings:
        """Judge `images[which]`."""
        logits, embedding = _predict(self.fitted, images, which)
        novelty = self.novelty(embedding)
        if self.classes == 1:
            margin, kind = np.log(novelty + _NOVELTY_FLOOR), np.ones(len(which), np.int64)
        else:
            margin = logsumexp(logits[:, 1:], axis=1) - logits[:, 0]
            margin += self.novelty_weight * np.log(novelty + _NOVELTY_FLOOR)
            kind = logits[:, 1:].argmax(axis=1) + 1
        return Readings(margin, kind, novelty, embedding)

    def to_graph(self, size: Size, calibration: Calibration) -> onnx.ModelProto:
        """The whole model, with the outputs that the model contract names."""
        graph = Graph(size)
        logits, embedding = self.fitted.write(graph, INPUT_NAME)
        novelty = self.novelty.write(graph, embedding)
        outputs: dict[str, tuple[str, tuple[int, ...]]] = {
            "embedding": (embedding, self.novelty.centre.shape),
            "novelty": (novelty, ()),
        }
        if self.classes == 1:
            scaled = graph.op("Mul", _write_log(graph, novelty), calibration.slope)
            score = graph.op("Sigmoid", graph.op("Add", scaled, calibration.offset))
        else:
            if self.novelty_weight:
                column = graph.op("Unsqueeze", _write_log(graph, novelty), [1])
                weights = float(self.novelty_weight) * (np.arange(self.classes)[None] > 0)
                logits = graph.op("Gemm", column, weights, logits)
            probabilities, score = self._write_probabilities(graph, logits, calibration)
            outputs["probabilities"] = (probabilities, (self.classes,))
        return graph.finish({"score": (score, ()), **outputs})

    def _write_probabilities(
        self, graph: Graph, logits: str, calibration: Calibration
    ) -> tuple[str, str]:
        """The calibrated score, shared among the kinds in the learner's proportions."""
        kinds = self.classes - 1
        odds = graph.op("MatMul", logits, np.vstack([-np.ones(kinds), np.eye(kinds)]))
        margin = odds if kinds == 1 else graph.op("ReduceLogSumExp", odds, [1])
        signs = np.array([[-1.0, 1.0]])
        # Softmax keeps small probabilities precise, which ONNX Runtime's Sigmoid does not.
        halves = graph.op(
            "Gemm", margin, signs * calibration.slope / 2, signs * calibration.offset / 2
        )
        probabilities = graph.op("Softmax", halves)
        score = graph.op("Gather", probabilities, 1, axis=1)
        if kinds > 1:
            good, defect = (graph.op("Gather", probabilities, [n], axis=1) for n in (0, 1))
            by_kind = graph.op("Mul", defect, graph.op("Softmax", odds))
            probabilities = graph.op("Concat", good, by_kind, axis=1)
        return probabilities, score


def _predict(fitted: Fitted, images: Images, which: Ints) -> Evidence:
    """A few frames at a time, as there may be more than fit in memory."""
    chunks = (images[which[start : start + _CHUNK]] for start in range(0, len(which), _CHUNK))
    return Evidence(*map(np.vstack, zip(*map(fitted.predict, chunks), strict=True)))


def _write_log(graph: Graph, novelty: str) -> str:
    return graph.op("Log", graph.op("Add", novelty, _NOVELTY_FLOOR))
