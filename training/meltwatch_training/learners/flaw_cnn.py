"""The compact network for small local defects, such as pits, chips and cracks.

Tens of labelled frames cannot show a network where in them the defect is, so it learns lighting
instead. This one learns first to find made-up flaws on good frames, and only then the labels.
"""

from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from meltwatch_models.frames import Floats, Size
from meltwatch_training.arrays import Images, Ints
from meltwatch_training.learners.batches import PixelScale, Variation
from meltwatch_training.learners.compact_network import STRIDE, CompactNetwork, Ensemble
from meltwatch_training.learners.descent import class_loss, pick_device, repeatable
from meltwatch_training.learners.flaws import add_flaws
from meltwatch_training.learners.learner import Lesson

_WINDOW = 64
_WINDOWS, _LABELLED, _FLAWED = 16, 10, 4
"""Batch sizes: in the first stage, and of the two kinds of frame in the second."""
_FIRST_STAGE = 4
_GENTLY = 0.3
_VISIBLE = 0.4
"""A change of this many spreads counts as a flaw; fainter ones count as neither."""
_FLAW_WEIGHT = 20
_SOUND_ODDS = 2
"""The log-odds that all places of a sound frame may add up to."""


def make(lesson: Lesson) -> "FlawCnn":
    return FlawCnn(lesson.rotation_deg, lesson.steps, lesson.device, lesson.shared)


@dataclass(frozen=True)
class FlawCnn:
    rotation_deg: float
    steps: int
    """Steps on the labels. Four times as many on made-up flaws come first."""
    device: str = "auto"
    starts: dict[tuple[int, ...], CompactNetwork] = field(default_factory=dict)
    """Networks after the first stage, by seed and shape. That stage depends on neither rotation
    nor balancing, so learners for one data set may share this."""
    rotates = True

    def fit(self, images: Images, labels: Ints, classes: int, seed: int) -> Ensemble:
        good = images[labels == 0]
        levels, key = PixelScale.of(good), (seed, *good.shape)
        with repeatable(seed, threads=1):
            if key not in self.starts:
                self.starts[key] = CompactNetwork(classes).to(pick_device(self.device))
                variation = Variation(levels, 180, np.random.default_rng([seed, 0]))
                self._learn_flaws(self.starts[key], good, variation)
            network = deepcopy(self.starts[key])
            if classes > 1:
                variation = Variation(levels, self.rotation_deg, np.random.default_rng([seed, 1]))
                self._learn_labels(network, images, labels, variation)
        return Ensemble(levels, [network.cpu().eval()], counts_flaws=True)

    def _learn_flaws(self, network: CompactNetwork, good: Images, variation: Variation) -> None:
        window = Size(*(min(side, _WINDOW) for side in good.shape[1:]))

        def next_loss() -> Tensor:
            batch = variation.warp(good[variation.random.choice(len(good), _WINDOWS)], window)
            changes = add_flaws(batch, variation.random)
            return _flaw_loss(network.respond(variation.relight(batch)).flaws, changes)

        network.learn(next_loss, _FIRST_STAGE * self.steps)

    def _learn_labels(
        self, network: CompactNetwork, images: Images, labels: Ints, variation: Variation
    ) -> None:
        random, good = variation.random, np.flatnonzero(labels == 0)

        def next_loss() -> Tensor:
            drawn = np.r_[random.choice(len(labels), _LABELLED), random.choice(good, _FLAWED)]
            batch = variation.warp(images[drawn])
            changes = add_flaws(batch[_LABELLED:], random)
            response = network.respond(variation.relight(batch))
            truth = torch.from_numpy(labels[drawn[:_LABELLED]])
            # A defect has a flaw somewhere, and a good frame nowhere.
            flaw_logits = functional.pad(response.any_flaw[:_LABELLED, None] - _SOUND_ODDS, (1, 0))
            return (
                class_loss(response.logits[:_LABELLED], truth)
                + class_loss(flaw_logits, truth.clamp(max=1))
                + _flaw_loss(response.flaws[_LABELLED:], changes)
            )

        network.learn(next_loss, self.steps, _GENTLY)


def _flaw_loss(flaws: Tensor, changes: Floats) -> Tensor:
    """Places with a visible change are flaws, and places with no change nearby are sound."""
    pixels = torch.from_numpy(changes).to(flaws.device)
    places = functional.max_pool2d(pixels, STRIDE, ceil_mode=True)
    flawed = places > _VISIBLE
    certain = flawed | (functional.max_pool2d(places, 3, 1, 1) == 0)
    return _FLAW_WEIGHT * functional.binary_cross_entropy_with_logits(
        flaws, flawed.float(), certain.float()
    )
