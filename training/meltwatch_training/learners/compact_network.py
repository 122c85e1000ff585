"""The layers of the compact network, in torch and as graph operators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from meltwatch_models.frames import Floats
from meltwatch_training.arrays import Images
from meltwatch_training.export.graph import Graph
from meltwatch_training.learners.batches import PixelScale
from meltwatch_training.learners.descent import descend, repeatable
from meltwatch_training.learners.learner import Evidence

LAYERS = ((16, 5, 2), (16, 3, 2), (16, 3, 1), (32, 3, 2))
"""Channels, kernel and stride. Multiples of 16 channels fill ONNX Runtime's vector blocks."""

STRIDE = 8
CHANNELS = 2 * LAYERS[-1][0]
_RATE, _FILTER_RATE = 0.008, 0.025


class Response(NamedTuple):
    logits: Tensor  # (n, classes), from the whole frame
    flaws: Tensor  # (n, height / STRIDE, width / STRIDE), the log-odds of a local flaw
    embedding: Tensor  # (n, CHANNELS)

    @property
    def any_flaw(self) -> Tensor:
        return self.flaws.flatten(1).logsumexp(1)


class CompactNetwork(nn.Module):
    """Four convolutions with two heads: one for the whole frame, and one for each place in it."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        widths = [1, *(channels for channels, _, _ in LAYERS)]
        self.convolutions = [
            nn.Conv2d(before, channels, kernel, stride, kernel // 2, bias=False)
            for before, (channels, kernel, stride) in zip(widths, LAYERS, strict=False)
        ]
        self.norms = [nn.BatchNorm2d(channels) for channels in widths[1:]]
        blocks = zip(self.convolutions, self.norms, strict=True)
        self.body = nn.Sequential(*(nn.Sequential(*block, nn.ReLU(True)) for block in blocks))
        self.whole = nn.Linear(CHANNELS, classes)
        self.local = nn.Conv2d(widths[-1], 1, 1)
        nn.init.constant_(self.local.get_parameter("bias"), -3)
        for convolution in self.convolutions:
            convolution.weight.data = convolution.weight.contiguous(
                memory_format=torch.channels_last
            )

    def respond(self, batch: Floats) -> Response:
        """Run on standardised (n, height, width) images."""
        images = torch.from_numpy(batch)[:, None].to(self.whole.weight.device)
        features = self.body(images.contiguous(memory_format=torch.channels_last))
        embedding = torch.cat([features.amax((2, 3)), features.mean((2, 3))], 1)
        return Response(self.whole(embedding), self.local(features)[:, 0], embedding)

    def learn(self, next_loss: Callable[[], Tensor], steps: int, pace: float = 1.0) -> None:
        """`pace` scales how fast the convolutions change."""
        filters = [convolution.get_parameter("weight") for convolution in self.convolutions]
        descend(self, next_loss, steps, _RATE, filters, pace * _FILTER_RATE)

    def write_features(self, graph: Graph, images: str) -> str:
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            folded = fuse_conv_bn_eval(convolution, norm)
            images = graph.op("Relu", _write_convolution(graph, images, folded))
        return images

    def write_whole(self, graph: Graph, features: str) -> tuple[str, str]:
        """The logits and the embedding."""
        pools = [graph.op(kind, features) for kind in ("GlobalMaxPool", "GlobalAveragePool")]
        embedding = graph.op("Flatten", graph.op("Concat", *pools, axis=1))
        weight, bias = (each.numpy(force=True) for each in self.whole.parameters())
        return graph.op("Gemm", embedding, weight.T, bias), embedding

    def write_any_flaw(self, graph: Graph, features: str) -> str:
        flaws = graph.op("Flatten", _write_convolution(graph, features, self.local))
        return graph.op("ReduceLogSumExp", flaws, [1])


@dataclass(frozen=True)
class Ensemble:
    """Trained networks. Their logits are averaged, and each gives a part of the embedding."""

    levels: PixelScale
    members: list[CompactNetwork]
    counts_flaws: bool
    """Whether evidence of a local flaw is added, to every defect class alike."""
    scales_embedding = False

    @property
    def _flaw_weights(self) -> Floats:
        defect_classes = np.arange(self.members[0].whole.out_features)[None] > 0
        return (defect_classes & self.counts_flaws).astype(np.float32)

    @property
    def _first_channel(self) -> int:
        return CHANNELS - CHANNELS // len(self.members)

    def predict(self, images: Images) -> Evidence:
        batch = self.levels.standardise(images)
        with torch.no_grad(), repeatable(0, threads=1):
            responses = [network.respond(batch) for network in self.members]
        logits = [
            each.logits.numpy() + each.any_flaw.numpy()[:, None] * self._flaw_weights
            for each in responses
        ]
        parts = [each.embedding.numpy()[:, self._first_channel :] for each in responses]
        return Evidence(np.mean(logits, axis=0), np.hstack(parts))

    def write(self, graph: Graph, image: str) -> tuple[str, str]:
        standard = graph.op("Unsqueeze", self.levels.write(graph, image), [1])
        logits, parts = [], []
        for network in self.members:
            features = network.write_features(graph, standard)
            whole, embedding = network.write_whole(graph, features)
            if self.counts_flaws:
                any_flaw = network.write_any_flaw(graph, features)
                whole = graph.op("Gemm", any_flaw, self._flaw_weights, whole)
            logits.append(whole)
            parts.append(graph.op("Slice", embedding, [self._first_channel], [CHANNELS], [1]))
        return graph.op("Mean", *logits), graph.op("Concat", *parts, axis=1)


def _write_convolution(graph: Graph, source: str, layer: nn.Conv2d) -> str:
    weights = (each.numpy(force=True) for each in layer.parameters())
    return graph.op("Conv", source, *weights, strides=layer.stride, pads=layer.padding * 2)
