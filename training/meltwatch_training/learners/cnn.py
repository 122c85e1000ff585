"""A compact network that judges the whole frame: the learner for a pool's size and shape."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from meltwatch_training.arrays import Images, Ints
from meltwatch_training.learners.batches import PixelScale, Variation
from meltwatch_training.learners.compact_network import CompactNetwork, Ensemble
from meltwatch_training.learners.descent import class_loss, pick_device, repeatable
from meltwatch_training.learners.flaw_cnn import FlawCnn
from meltwatch_training.learners.learner import Lesson
from meltwatch_training.learners.oddities import make_odd

_LABELLED, _ODD = 30, 2
"""A batch's frames. Without the made-up ones, a network grows blind to unlabelled kinds."""
_PAIR_PIXELS = 2600
"""Inputs up to this size leave time for the opinion of a second network."""


def make(lesson: Lesson) -> "Cnn":
    return Cnn(lesson.rotation_deg, lesson.steps, lesson.device)


@dataclass(frozen=True)
class Cnn:
    rotation_deg: float
    steps: int
    device: str = "auto"
    rotates = True

    def fit(self, images: Images, labels: Ints, classes: int, seed: int) -> Ensemble:
        if classes == 1:
            # Without labels, made-up flaws are all there is to learn from.
            return FlawCnn(self.rotation_deg, self.steps, self.device).fit(images, labels, 1, seed)
        levels = PixelScale.of(images[labels == 0])
        variation = Variation(levels, self.rotation_deg, np.random.default_rng(seed))
        count = 2 if images[0].size <= _PAIR_PIXELS else 1
        with repeatable(seed, threads=1):
            members = [self._learn(images, labels, classes, variation) for _ in range(count)]
        return Ensemble(levels, members, counts_flaws=False)

    def _learn(
        self, images: Images, labels: Ints, classes: int, variation: Variation
    ) -> CompactNetwork:
        network = CompactNetwork(classes).to(pick_device(self.device))
        random, good = variation.random, np.flatnonzero(labels == 0)
        any_defect = np.r_[0, np.ones(classes - 1)] / (classes - 1)

        def next_loss() -> Tensor:
            drawn = np.r_[random.choice(good, _ODD), random.choice(len(labels), _LABELLED)]
            batch, truth = variation.warp(images[drawn]), np.eye(classes)[labels[drawn]]
            batch[:_ODD] = [make_odd(image, random) for image in batch[:_ODD]]
            truth[:_ODD] = any_defect
            response = network.respond(variation.relight(batch))
            return class_loss(response.logits, torch.from_numpy(truth).float())

        network.learn(next_loss, self.steps)
        return network.cpu().eval()
