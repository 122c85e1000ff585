"""Transfer learning: a new head on a frozen pretrained network, then fine-tuning of the whole."""

import contextlib
import io
import logging
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from meltwatch_models.frames import Floats
from meltwatch_models.model import OPSET
from meltwatch_training.arrays import Images, Ints
from meltwatch_training.export.graph import Graph
from meltwatch_training.learners.backbone import Backbone
from meltwatch_training.learners.batches import PixelScale, Variation
from meltwatch_training.learners.descent import class_loss, descend, pick_device, repeatable
from meltwatch_training.learners.families import PRETRAINED_PREFIX
from meltwatch_training.learners.learner import Evidence, Lesson

_BATCH = 16
_HEAD_STEPS = 300
_HEAD_RATE, _TUNING_RATE = 1e-3, 1e-4
_CHANNELS = 64


def make(lesson: Lesson) -> "Transfer":
    name = lesson.model.removeprefix(PRETRAINED_PREFIX)
    return Transfer(name, lesson.rotation_deg, lesson.steps, lesson.weights, lesson.device)


@dataclass(frozen=True)
class Transfer:
    name: str
    rotation_deg: float
    steps: int
    """Fine-tuning steps. The frozen stage sees half as many batches, but goes over them often."""
    weights: Path | None = None
    device: str = "auto"
    rotates = True

    def fit(self, images: Images, labels: Ints, classes: int, seed: int) -> "FittedTransfer":
        device, random = pick_device(self.device), np.random.default_rng(seed)
        variation = Variation(PixelScale.of(images[labels == 0]), self.rotation_deg, random)

        def draw(count: int) -> tuple[Floats, Tensor]:
            drawn = random.choice(len(labels), count)
            batch = variation.relight(variation.warp(images[drawn]))
            return batch, torch.from_numpy(labels[drawn])

        with repeatable(seed):
            # It stays in evaluation mode: batches this small would spoil its normalisation.
            backbone = Backbone(self.name, self.weights).to(device)
            batch, truth = draw(max(self.steps // 2, 4) * _BATCH)
            frozen = torch.from_numpy(backbone.features(batch)).to(device)
            head = _Head(frozen, classes).to(device)
            if classes > 1:
                descend(head, lambda: class_loss(head(frozen)[0], truth), _HEAD_STEPS, _HEAD_RATE)
                network = nn.Sequential(backbone, head)

                def next_loss() -> Tensor:
                    batch, truth = draw(_BATCH)
                    return class_loss(network(torch.from_numpy(batch).to(device))[0], truth)

                descend(network, next_loss, self.steps, _TUNING_RATE)
        return FittedTransfer(variation.levels, backbone.cpu(), head.cpu().eval())


class _Head(nn.Module):
    """A linear classifier, and the features' main axes as an embedding of modest width."""

    centre: Tensor
    axes: Tensor

    def __init__(self, features: Tensor, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", features.mean(0))
        self._scale = 1 / (float((features - self.centre).std()) or 1.0)
        directions = torch.linalg.svd(features - self.centre, full_matrices=False).Vh
        self.register_buffer("axes", directions[:_CHANNELS].T.contiguous())
        self.linear = nn.Linear(features.shape[1], classes)
        nn.init.zeros_(self.linear.weight)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        standard = (features - self.centre) * self._scale
        return self.linear(standard), standard @ self.axes


@dataclass(frozen=True)
class FittedTransfer:
    levels: PixelScale
    backbone: Backbone
    head: _Head
    scales_embedding = False

    def predict(self, images: Images) -> Evidence:
        with torch.no_grad():
            features = self.backbone.features(self.levels.standardise(images))
            return Evidence(*(each.numpy() for each in self.head(torch.from_numpy(features))))

    def write(self, graph: Graph, image: str) -> tuple[str, str]:
        network = nn.Sequential(self.backbone, self.head).eval()
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")  # the exporter warns about its own internals
            program = torch.onnx.export(
                network,
                (torch.zeros(2, *graph.size),),
                dynamic_shapes=[{0: torch.export.Dim("frames")}],
                opset_version=OPSET,
                dynamo=True,
            )
        assert program is not None
        logits, embedding = graph.include(program.model_proto, self.levels.write(graph, image))
        return logits, embedding
