"""The training schedule of Leyendecker et al. (2023): a frozen encoder first, then the whole."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from meltwatch_models.frames import Floats
from meltwatch_training.arrays import Images, Ints
from meltwatch_training.learners.batches import PixelScale
from meltwatch_training.learners.descent import pick_device, repeatable
from meltwatch_training.studies.settings import AugmentSettings

_RATE = 1e-3
_BATCH = 32

Batches = tuple[Callable[[Ints], Tensor], Tensor]
"""A function from indices to their inputs, and all the labels."""


def fit_paper_network(
    encoder: nn.Module,
    side: int,
    settings: AugmentSettings,
    train: tuple[Images, Ints],
    validation: tuple[Images, Ints],
) -> tuple[Callable[[Images], Floats], list[nn.Module]]:
    """The trained network as a function from images to logits, and its encoder's layers."""
    levels = PixelScale.of(train[0])
    device, random = pick_device(settings.device), np.random.default_rng(settings.seed)
    backbone: Any = deepcopy(encoder)

    def prepare(images: Images) -> Tensor:
        grey = torch.from_numpy(levels.standardise(images)).to(device)
        return nn.functional.interpolate(grey[:, None], (side, side), mode="bilinear")[:, 0]

    def pixels(images: Images, labels: Ints) -> Batches:
        return lambda which: prepare(images[which]), torch.tensor(labels, device=device)

    def frozen(images: Images, labels: Ints) -> Batches:
        """A frozen encoder's features do not change, so they are computed once."""
        inputs, truth = pixels(images, labels)
        with torch.no_grad():
            features = torch.cat(
                [backbone(inputs(each)) for each in _batches(np.arange(len(truth)))]
            )
        return lambda which: features[which], truth

    with repeatable(settings.seed, threads=1):
        backbone.to(device).eval()
        features = frozen(*train), frozen(*validation)
        head = nn.Linear(features[0][0](np.arange(1)).shape[1], 2).to(device)
        _descend(head, *features, settings.frozen_epochs, random)
        network = nn.Sequential(backbone, head)
        if settings.tuning_epochs:
            _descend(network, pixels(*train), pixels(*validation), settings.tuning_epochs, random)

    def logits(images: Images) -> Floats:
        with repeatable(0, threads=1):
            return np.asarray(network(prepare(images)).numpy(force=True))

    stages = [
        each if isinstance(each, nn.Sequential) else [each] for each in backbone.network.children()
    ]
    return logits, [layer for stage in stages for layer in stage if list(layer.parameters())]


def _descend(
    network: nn.Module,
    train: Batches,
    validation: Batches,
    epochs: int,
    random: np.random.Generator,
) -> None:
    """Adam on a class-balanced loss. The state with the lowest validation loss is kept."""
    (inputs, truth), (held_inputs, held_truth) = train, validation
    loss = nn.CrossEntropyLoss(1 / torch.bincount(truth))
    adam = torch.optim.Adam(network.parameters(), _RATE)

    def validate() -> float:
        network.eval()
        with torch.no_grad():
            logits = [network(held_inputs(each)) for each in _batches(np.arange(len(held_truth)))]
            return float(loss(torch.cat(logits), held_truth))

    lowest, best = validate(), deepcopy(network.state_dict())
    for _ in range(epochs):
        network.train()
        for batch in _batches(random.permutation(len(truth))):
            adam.zero_grad()
            loss(network(inputs(batch)), truth[batch]).backward()
            adam.step()
        if (found := validate()) < lowest:
            lowest, best = found, deepcopy(network.state_dict())
    network.load_state_dict(best)


def _batches(order: Ints) -> list[Ints]:
    """Of even sizes, since batch normalisation cannot learn from a last batch of one."""
    return np.array_split(order, -(-len(order) // _BATCH))
