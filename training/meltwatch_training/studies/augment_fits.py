"""The fits of the augmentation study: one network on one pipeline, and its shifts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from meltwatch_models.drift import quantiles, wasserstein_shift
from meltwatch_models.frames import Floats
from meltwatch_training.arrays import Images, Ints
from meltwatch_training.augmentation.pipeline import add_varied, vary
from meltwatch_training.fitting.candidates import Candidate, make_balancer, make_learner
from meltwatch_training.learners.compact_network import Ensemble
from meltwatch_training.settings import TrainSettings
from meltwatch_training.studies.augment_plan import Parts, Pipeline
from meltwatch_training.studies.frames import StudyFrames
from meltwatch_training.studies.paper_network import fit_paper_network
from meltwatch_training.studies.settings import AugmentSettings
from meltwatch_training.studies.tasks import Arrays

LAYERS = 3
_CHUNK = 32


@dataclass(frozen=True)
class AugmentData:
    """What the pipelines of one network share."""

    settings: AugmentSettings
    recipe: Candidate
    train_settings: TrainSettings
    frames: StudyFrames
    parts: Parts
    backbone: nn.Module | None
    """A pretrained network, loaded by the client, so that workers need no download."""


def fit_pipeline(data: AugmentData, pipeline: Pipeline) -> Arrays:
    """For each test set NAME: `NAME truth`, `NAME flagged` and the three layers' `NAME shift`."""
    images, labels, parts = data.frames.images[data.recipe.side], data.frames.labels, data.parts

    def take(which: Ints) -> tuple[Images, Ints]:
        return images[which], labels[which]

    def varied(known: tuple[Images, Ints]) -> tuple[Images, Ints]:
        return add_varied(*known, pipeline.training, pipeline.seed)

    source, seed = varied(take(parts.train)), data.settings.seed
    if data.backbone is None:
        balancer = make_balancer(data.recipe.balance, data.train_settings, seed)
        learner = make_learner(data.recipe, data.train_settings, {})
        fitted = learner.fit(*varied(balancer.fit_resample(*take(parts.train))), 2, seed)
        assert isinstance(fitted, Ensemble)
        network = Network(lambda chunk: fitted.predict(chunk).logits, list(fitted.members[0].body))
    else:
        side, held = data.recipe.side, varied(take(parts.validation))
        network = Network(*fit_paper_network(data.backbone, side, data.settings, source, held))

    tests = {"validation": take(parts.validation), "original": take(parts.test)}
    if pipeline.reserved:
        unseen = vary(*take(parts.test), pipeline.reserved, pipeline.seed, chance=1)
        tests["augmented"] = unseen, labels[parts.test]
    if len(parts.held_out):
        tests["held-out"] = take(np.r_[parts.held_out, parts.test[labels[parts.test] == 0]])
        tests["held-out alone"] = take(parts.held_out)
    reference = network.read(source[0])[1]
    results: Arrays = {}
    for name, (frames, truth) in tests.items():
        flagged, tables = network.read(frames)
        shifts = [wasserstein_shift(*pair) for pair in zip(reference, tables, strict=True)]
        results |= {
            f"{name} truth": truth,
            f"{name} flagged": flagged,
            f"{name} shift": np.array(shifts),
        }
    return results


@dataclass(frozen=True)
class Network:
    logits: Callable[[Images], Floats]
    layers: Sequence[nn.Module]
    """In the order in which they run."""

    def read(self, images: Images) -> tuple[Ints, list[np.ndarray]]:
        """The decisions, and the `quantiles` of the last three layers' pooled activations."""
        pooled: dict[nn.Module, list[Floats]] = {layer: [] for layer in self.layers[-LAYERS:]}

        def keep(layer: nn.Module, _: object, output: Tensor) -> None:
            pooled[layer].append(_pool(output).numpy(force=True))

        hooks = [layer.register_forward_hook(keep) for layer in pooled]
        with torch.no_grad():
            logits = [self.logits(images[at : at + _CHUNK]) for at in range(0, len(images), _CHUNK)]
        for hook in hooks:
            hook.remove()
        tables = [quantiles(np.vstack(each)) for each in pooled.values()]
        return np.vstack(logits).argmax(axis=1), tables


def _pool(output: Tensor) -> Tensor:
    """Each channel's mean over a feature map, or over a transformer's tokens."""
    return (
        output.mean((2, 3)) if output.ndim == 4 else output.mean(1) if output.ndim == 3 else output
    )
