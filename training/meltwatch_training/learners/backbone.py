"""Pretrained image networks from timm, on grey frames."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Floats
from meltwatch_training.arrays import Images
from meltwatch_training.learners.batches import PixelScale

_WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")
_SMALLEST_SIDE = 96
"""Inception-v3 needs 75 pixels, and most others see too little below this."""
_CHUNK = 16


class Backbone(nn.Module):
    """Maps standardised (n, height, width) images to a timm network's pooled features."""

    def __init__(self, name: str, weights: Path | None) -> None:
        super().__init__()
        try:
            known = timm.is_model(name) and timm.get_pretrained_cfg(name)
        except RuntimeError:  # an unknown tag after the dot
            known = False
        if not known:
            raise InputError(
                f"timm has no pretrained model '{name}'; try timm:resnet50 or timm:inception_v3"
            )
        source = {} if weights is None else {"file": str(_find_weights(weights, name))}
        try:
            self.network: Any = timm.create_model(
                name, pretrained=True, pretrained_cfg_overlay=source, num_classes=0, in_chans=1
            )
        except Exception as error:  # the hub's, the network's and the file formats' errors
            raise InputError(
                f"cannot load the weights of {name} ({str(error).splitlines()[0]}); put its "
                f"{_WEIGHTS_FILES[0]} into DIR/{name}/ and give --weights DIR"
            ) from error
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        config, (height, width) = self.network.pretrained_cfg, images.shape[1:]
        size = max(height, _SMALLEST_SIDE), max(width, _SMALLEST_SIDE)
        if config.get("fixed_input_size"):
            size = config["input_size"][1:]
        grey = images[:, None]
        if (height, width) != tuple(size):
            grey = nn.functional.interpolate(grey, size, mode="bilinear")
        features: Tensor = self.network(grey)
        return features

    def features(self, batch: Floats) -> Floats:
        device = next(self.parameters()).device
        with torch.no_grad():
            chunks = [
                self(chunk.to(device)) for chunk in torch.split(torch.from_numpy(batch), _CHUNK)
            ]
        return np.asarray(torch.cat(chunks).numpy(force=True))


def _find_weights(folder: Path, name: str) -> Path:
    for place in (folder / name, folder):
        for file in _WEIGHTS_FILES:
            if (place / file).is_file():
                return place / file
    raise InputError(
        f"there is no {_WEIGHTS_FILES[0]} in {folder / name} or {folder}; put it there"
    )


@dataclass(frozen=True)
class PretrainedEmbedding:
    """Deep features for CADA to cluster. The paper's are `PretrainedEmbedding("vgg16.tv_in1k")`."""

    name: str
    weights: Path | None = None

    def __call__(self, images: Images) -> Floats:
        return Backbone(self.name, self.weights).features(PixelScale.of(images).standardise(images))
