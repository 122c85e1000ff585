"""A model file, loaded and ready to judge frames."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Floats, Frame
from meltwatch_models.info import FORMAT_VERSION, METADATA_KEY, ModelInfo

INPUT_NAME = "image"
OPSET, ML_OPSET, IR_VERSION = 18, 3, 9
"""Pinned, since onnx's newest versions are ahead of ONNX Runtime's."""


@dataclass(frozen=True, slots=True)
class Outputs:
    """A graph's outputs for n frames."""

    score: Floats  # (n,)
    embedding: Floats  # (n, channels)
    probabilities: Floats | None = None  # (n, classes), in the order of `ModelInfo.classes`
    novelty: Floats | None = None  # (n,)


def cpu_session(content: bytes) -> onnxruntime.InferenceSession:
    """A one-thread session: more threads only spin on graphs this small."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


class Model:
    """A meltwatch model. `Model.load(path).predict(frames).score` scores frames."""

    def __init__(self, content: bytes) -> None:
        self.id = hashlib.sha256(content).hexdigest()[:8]
        self._session = cpu_session(content)
        metadata = self._session.get_modelmeta().custom_metadata_map[METADATA_KEY]
        if json.loads(metadata)["format_version"] > FORMAT_VERSION:
            raise InputError("newer")
        self.info = ModelInfo.model_validate_json(metadata)
        self._names = [output.name for output in self._session.get_outputs()]

    @classmethod
    def load(cls, path: Path | str) -> Self:
        return cls(Path(path).read_bytes())

    def infer(self, images: Floats) -> Outputs:
        """Run the graph on prepared (n, height, width) images."""
        values = self._session.run(self._names, {INPUT_NAME: images})
        return Outputs(**dict(zip(self._names, values, strict=True)))

    def predict(self, frames: Sequence[Frame]) -> Outputs:
        """Prepare and score frames; `InputError` if they do not fit the model."""
        return self.infer(self.info.preparation.apply(frames))

    def in_range(self, peaks: Floats) -> NDArray[np.bool_]:
        """Which prepared images, by their peak values, lie near enough the trained range."""
        low, high = self.info.peak_range
        return (peaks >= low / 3) & (peaks <= high * 2)
