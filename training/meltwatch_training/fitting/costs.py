"""What a recipe costs on this machine, measured before it is trained in earnest."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx

from meltwatch_models.devices import INPUT_NAME, cpu_session
from meltwatch_models.frames import Floats, Size
from meltwatch_training.data.splits import cap_classes
from meltwatch_training.export.graph import Graph
from meltwatch_training.fitting.calibration import Calibration
from meltwatch_training.fitting.candidates import Candidate, make_learner, resolve
from meltwatch_training.fitting.scorer import Scorer
from meltwatch_training.fitting.validation import Validation

BATCH = 64
_LEAST_BUDGET_US, _MOST_BUDGET_US = 48.0, 200.0
_PIXELS_PER_US = 1000
_YARDSTICK_US = 12
"""An estimate of `_yardstick_us` on the fast core for which those three figures are meant."""
_PROBE_STEPS = 4
_STRETCHES, _STRETCH_S = 6, 0.015


@dataclass(frozen=True)
class Cost:
    latency_us: float
    fit_s: float


def default_budget_us(frame_size: Size | None) -> float:
    """A camera link carries about a gigapixel a second, so larger frames leave more time.

    The budget follows the machine's speed, so that a slower one does not train a worse model.
    """
    pixels = np.inf if frame_size is None else frame_size.height * frame_size.width
    budget_us = float(np.clip(pixels / _PIXELS_PER_US, _LEAST_BUDGET_US, _MOST_BUDGET_US))
    return budget_us * _yardstick_us() / _YARDSTICK_US


def latency_us(run: Callable[[Floats], object], images: Floats) -> float:
    """The time per frame in a full batch, whatever else the machine is doing.

    The best run by the wall clock is exact when one run goes uninterrupted. Under heavy load none
    does, and the thread's own clock is better. That one ticks coarsely on Windows, so it is read
    over several runs, from one tick to another.
    """
    batch, best_s = np.resize(images, (BATCH, *images.shape[1:])), np.inf
    total_s = 0.0
    for stretch in range(_STRETCHES):
        began, runs = time.thread_time(), 0
        while (spent_s := time.thread_time() - began) < _STRETCH_S:
            started = time.perf_counter()
            run(batch)
            best_s, runs = min(best_s, time.perf_counter() - started), runs + 1
        if stretch:  # the first began between two ticks
            best_s = min(best_s, spent_s / runs)
        if (total_s := total_s + spent_s) > 1:
            break
    return float(best_s / BATCH * 1e6)


def probe(validation: Validation, recipe: Candidate) -> Cost:
    """Fit briefly on a few frames, which gives a graph of the right shape, and time both."""
    few = cap_classes(validation.labels, BATCH, np.random.default_rng(0))
    images, labels = validation.survey.images[recipe.side][few], validation.labels[few]
    brief = validation.settings.model_copy(update={"steps": _PROBE_STEPS})
    steps = resolve(recipe, validation.settings).steps
    classes = len(validation.dataset.classes)
    # A network's first fit also pays for starting torch.
    for _ in range(2 if steps else 1):
        learner, started = make_learner(recipe, brief, {}), time.process_time()
        fitted = learner.fit(images, labels, classes, 0)
    fit_s = time.process_time() - started
    if steps:
        fit_s *= steps / _PROBE_STEPS
    scorer = Scorer.of(fitted, images, np.flatnonzero(labels == 0), classes, novelty_weight=1)
    graph = scorer.to_graph(Size(*images.shape[1:]), Calibration(1, 0))
    return Cost(_graph_us(graph, images.astype(np.float32)), fit_s)


def _yardstick_us() -> float:
    """The time of three fixed convolutions, which are the kind of work that the learners do."""
    graph = Graph(Size(64, 64))
    features = graph.op("Unsqueeze", INPUT_NAME, [1])
    for channels, kernel in ((1, 5), (16, 3), (16, 3)):
        weights = np.full((16, channels, kernel, kernel), 0.01)
        features = graph.op("Relu", graph.op("Conv", features, weights, strides=[2, 2]))
    peak = graph.op("ReduceMax", features, [1, 2, 3], keepdims=0)
    return _graph_us(graph.finish({"peak": (peak, ())}), np.ones((1, *graph.size), np.float32))


def _graph_us(graph: onnx.ModelProto, images: Floats) -> float:
    session = cpu_session(graph.SerializeToString())
    return latency_us(lambda batch: session.run(None, {INPUT_NAME: batch}), images)
