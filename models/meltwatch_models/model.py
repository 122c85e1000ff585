"""A model file, loaded and ready to judge frames."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from meltwatch_models.checksum import verify_checksum
from meltwatch_models.devices import INPUT_NAME, Device, Runner, choose, cpu_session
from meltwatch_models.errors import InputError
from meltwatch_models.frames import Floats, Frame
from meltwatch_models.info import FORMAT_VERSION, METADATA_KEY, Capture, ModelInfo, NodeValue

__all__ = [
    "INPUT_NAME",
    "IR_VERSION",
    "ML_OPSET",
    "NOVEL",
    "OPSET",
    "Judgement",
    "Model",
    "Outputs",
    "cpu_session",
]

OPSET, ML_OPSET, IR_VERSION = 18, 3, 9
"""Pinned, since onnx's newest versions are ahead of ONNX Runtime's."""

MAX_MODEL_BYTES = 1 << 30
NOVEL = "novel"
"""What a model calls a flagged frame whose defect it cannot name."""
_REMEDY = "make one with `meltwatch train`"


@dataclass(frozen=True, slots=True)
class Outputs:
    """A graph's outputs for n frames."""

    score: Floats  # (n,)
    embedding: Floats  # (n, channels)
    probabilities: Floats | None = None  # (n, classes), in the order of `ModelInfo.classes`
    novelty: Floats | None = None  # (n,)


@dataclass(frozen=True, slots=True)
class Judgement:
    """What a model says of n frames at one threshold. Lists are rounded as they are published."""

    outputs: Outputs
    scores: list[float]
    novelties: list[float] | None
    kinds: list[str]
    """The kind of defect that each frame would be, if it is one."""
    peaks: list[float]
    verdicts: list[bool | None]
    """Whether each frame is flagged; None where it cannot be judged."""


class Model:
    """A meltwatch model, checked and warmed. `Model.load(path).predict(frames).score` scores."""

    def __init__(self, content: bytes, device: Device = "cpu", name: str = "the model") -> None:
        self.content = content
        self.id = hashlib.sha256(content).hexdigest()[:8]
        try:
            session = cpu_session(content)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InputError(
                f"{name} is not an ONNX model, or is damaged; copy it again, or {_REMEDY}"
            ) from error
        self.info = _read_info(session.get_modelmeta().custom_metadata_map, name)
        verify_checksum(content, session.get_modelmeta().custom_metadata_map, name)
        self._names = names = [output.name for output in session.get_outputs()]
        self._run: Runner = lambda images, /: session.run(names, {INPUT_NAME: images})
        shape = (32, *self.info.preparation.input_size)
        sample = np.random.default_rng(0).uniform(0, self.info.peak_range[1], shape)
        self._try_out(sample.round().astype(np.float32), name)
        self.device, self._run = choose(
            content, self._run, sample.round().astype(np.float32), device
        )

    @classmethod
    def load(cls, path: Path | str, device: Device = "cpu") -> Self:
        """Load a model file; `InputError` says what is wrong with one that cannot be used."""
        path = Path(path)
        try:
            if path.stat().st_size > MAX_MODEL_BYTES:
                raise InputError(f"{path} is over the limit of 1 GiB for a model")
            content = path.read_bytes()
        except OSError as error:
            raise InputError(
                f"cannot read the model {path}: {error.strerror}; check the path, or {_REMEDY}"
            ) from error
        return cls(content, device, str(path))

    def _try_out(self, sample: Floats, name: str) -> None:
        broken = f"{name} does not keep the model contract"
        try:
            outputs = self.infer(sample)
        except Exception as error:
            raise InputError(f"{broken} ({error}); {_REMEDY}") from error
        count, channels = len(sample), len(self.info.drift.quantiles[0])
        shapes = {
            "score": (count,),
            "embedding": (count, channels),
            "probabilities": (count, len(self.info.classes)),
            "novelty": (count,),
        }
        for output in self._names:
            values = getattr(outputs, output)
            if values.shape != shapes[output] or np.isnan(values).any():
                raise InputError(f"{broken} (`{output}` has a wrong shape or NaN); {_REMEDY}")

    def infer(self, images: Floats) -> Outputs:
        """Run the graph on prepared (n, height, width) images."""
        return Outputs(**dict(zip(self._names, self._run(images), strict=True)))

    def prepare(self, frames: Sequence[Frame], capture: Capture | None = None) -> Floats:
        """Check and shrink frames; `InputError` if they do not fit the model."""
        self.check(frames, capture)
        return self.info.preparation.apply(frames)

    def judge(
        self, images: Floats, threshold: float | None = None, peaks: Floats | None = None
    ) -> Judgement:
        """The verdicts on prepared images, whose `peaks` a caller may have at hand."""
        info, outputs = self.info, self.infer(images)
        tops: list[float] = (images.max(axis=(1, 2)) if peaks is None else peaks).tolist()
        scores, level = (
            _published(outputs.score),
            info.threshold if threshold is None else threshold,
        )
        verdicts: list[bool | None] = [score >= level for score in scores]
        names = info.classes[1:] or (NOVEL,)
        kinds = [names[0]] * len(scores)
        if outputs.probabilities is not None and len(names) > 1:
            kinds = [names[index] for index in outputs.probabilities[:, 1:].argmax(axis=1).tolist()]
        (low, high), least = self._peak_limits, max(info.good_from_peak, info.named_from_peak)
        if not max(low, least or low) <= min(tops) <= max(tops) <= high or math.isnan(sum(scores)):
            for index, (peak, score) in enumerate(zip(tops, scores, strict=True)):
                too_dim = 0 < info.good_from_peak > peak and not verdicts[index]
                if too_dim or not low <= peak <= high or math.isnan(score):
                    verdicts[index] = None
                if 0 < info.named_from_peak > peak:
                    kinds[index] = NOVEL
        novelties = None if outputs.novelty is None else _published(outputs.novelty)
        return Judgement(outputs, scores, novelties, kinds, tops, verdicts)

    def predict(self, frames: Sequence[Frame]) -> Outputs:
        """Prepare and score frames; `InputError` if they do not fit the model."""
        judgement = self.judge(self.prepare(frames))
        for peak in judgement.peaks:
            if not self.in_range(peak):
                raise InputError(self.range_misfit(peak))
        return judgement.outputs

    def check(self, frames: Sequence[Frame], capture: Capture | None = None) -> None:
        """Refuse frames of another size or bit depth, or taken in another way than in training."""
        info = self.info
        for size, pixel_type in {(frame.shape, frame.dtype) for frame in frames}:
            info.preparation.check(size)
            if pixel_type == np.uint8 and info.pixel_type != "uint8" and info.peak_range[1] > 255:
                raise InputError(
                    f"the frames are 8-bit, but the model was trained on values up to "
                    f"{info.peak_range[1]:.0f}; use frames at their full bit depth"
                )
        if capture is None:
            return
        if info.capture.simulated and not capture.simulated:
            raise InputError(
                "the model was trained on simulated frames and cannot judge a real camera; "
                "train one on this camera's frames"
            )
        for node, trained in info.capture.camera.items():
            if not _same(trained, now := capture.camera.get(node, trained)):
                raise InputError(
                    f"the camera's {node} is {now}, but the model was trained at {trained}; "
                    "set it back, or train a model at the new setting"
                )

    @property
    def _peak_limits(self) -> tuple[float, float]:
        low, high = self.info.peak_range
        return min(low / 3, low), 255 if self.info.pixel_type == "uint8" else high * 2

    def in_range(self, peak: float) -> bool:
        """Whether a prepared image with this peak value lies near enough the trained range."""
        low, high = self._peak_limits
        return low <= peak <= high

    def range_misfit(self, peak: float) -> str:
        """The message for a frame that is not `in_range`."""
        low, high = self.info.peak_range
        return (
            f"a frame peaks at {peak:.4g}, but the model was trained on peaks of {low:.4g} to "
            f"{high:.4g}; check the bit depth, exposure and gain"
        )


def _published(values: Floats) -> list[float]:
    """Six decimals: enough for any threshold, and a third of the characters."""
    rounded: list[float] = values.astype(np.float64).round(6).tolist()
    return rounded


def _same(trained: NodeValue, now: NodeValue) -> bool:
    if isinstance(trained, float) and isinstance(now, int | float):
        return math.isclose(trained, now, rel_tol=0.01, abs_tol=0.01)
    return trained == now


def _read_info(metadata: dict[str, str], name: str) -> ModelInfo:
    if METADATA_KEY not in metadata:
        raise InputError(
            f"{name} is an ONNX model, but not one of meltwatch's; wrap a classifier with "
            f"`meltwatch models import`, or {_REMEDY}"
        )
    try:
        version = json.loads(metadata[METADATA_KEY])["format_version"]
        if version <= FORMAT_VERSION:
            return ModelInfo.model_validate_json(metadata[METADATA_KEY])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{name} has damaged metadata; copy it again, or {_REMEDY}") from error
    raise InputError(
        f"{name} has format {version}, and this meltwatch reads up to {FORMAT_VERSION}; upgrade it"
    )
