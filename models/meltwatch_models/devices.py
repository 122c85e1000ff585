"""Running a graph on the CPU or a GPU."""

import contextlib
import io
import time
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import onnxruntime

from meltwatch_models.errors import MeltwatchError
from meltwatch_models.frames import Floats

Device: TypeAlias = Literal["auto", "cpu", "cuda", "tensorrt"]

INPUT_NAME = "image"
MAX_BATCH = 128
FIXED_BATCHES = (1, 8, 32, MAX_BATCH)

# TF32 would move scores by far more than the 1e-5 that `run` and `score` may differ.
_CUDA = ("CUDAExecutionProvider", {"use_tf32": "0"})
_GPU_PROVIDERS: dict[str, list[tuple[str, dict[str, str]]]] = {
    "cuda": [_CUDA],
    "tensorrt": [("TensorrtExecutionProvider", {}), _CUDA],
}


class Runner(Protocol):
    def __call__(self, images: Floats, /) -> list[Floats]:
        """The graph's outputs, in its own order, for (n, height, width) images."""


def _options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # more threads only spin on graphs this small
    options.log_severity_level = 4
    return options


def cpu_session(content: bytes) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(content, _options(), providers=["CPUExecutionProvider"])


def gpu_session(content: bytes, device: str) -> onnxruntime.InferenceSession:
    """A session that really is on the GPU: ONNX Runtime itself falls back without raising."""
    providers = _GPU_PROVIDERS[device]
    wanted = providers[0][0]
    remedy = "check the NVIDIA driver and install the `cuda` extra, or use --device cpu"
    if wanted not in onnxruntime.get_available_providers():
        raise MeltwatchError(f"this build of ONNX Runtime has no {device}; {remedy}")
    onnxruntime.set_default_logger_severity(4)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            onnxruntime.preload_dlls()
            session = onnxruntime.InferenceSession(
                content, _options(), providers=providers, enable_fallback=False
            )
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise MeltwatchError(f"{device} cannot run here ({error}); {remedy}") from error
    if wanted not in session.get_providers():
        raise MeltwatchError(f"{device} cannot run here: its libraries did not load; {remedy}")
    session.disable_fallback()
    return session


class BoundRunner:
    """Pads batches to a few warmed shapes whose buffers stay on the device.

    A GPU plans anew, slowly, for each shape that it has not seen.
    """

    def __init__(
        self, session: onnxruntime.InferenceSession, size: tuple[int, int], memory: str = "cuda"
    ) -> None:
        self._session = session
        self._slots: dict[int, tuple[Floats, Any, Any]] = {}
        for batch in FIXED_BATCHES:
            padded = np.zeros((batch, *size), np.float32)
            resident = onnxruntime.OrtValue.ortvalue_from_numpy(padded.copy(), memory, 0)
            binding = session.io_binding()
            binding.bind_ortvalue_input(INPUT_NAME, resident)
            for output in session.get_outputs():
                binding.bind_output(output.name, memory)
            self._slots[batch] = padded, resident, binding
            self(padded)

    def __call__(self, images: Floats, /) -> list[Floats]:
        count = len(images)
        if count > MAX_BATCH:
            parts = [self(images[at : at + MAX_BATCH]) for at in range(0, count, MAX_BATCH)]
            return [np.concatenate(column) for column in zip(*parts, strict=True)]
        padded, resident, binding = self._slots[min(n for n in FIXED_BATCHES if n >= count)]
        padded[:count] = images
        resident.update_inplace(padded)
        self._session.run_with_iobinding(binding)
        return [output[:count].copy() for output in binding.copy_outputs_to_cpu()]


def choose(content: bytes, cpu: Runner, sample: Floats, device: Device) -> tuple[str, Runner]:
    """The runner for `device`. `auto` takes CUDA if it agrees with the CPU and is faster."""
    if device == "cpu":
        return "cpu", cpu
    name = "cuda" if device == "auto" else device
    try:
        gpu = BoundRunner(gpu_session(content, name), sample.shape[1:3])
    except MeltwatchError:
        if device == "auto":
            return "cpu", cpu
        raise
    if device == "auto" and not beats(gpu, cpu, sample):
        return "cpu", cpu
    return name, gpu


def beats(challenger: Runner, holder: Runner, sample: Floats) -> bool:
    """Whether `challenger` gives the same outputs sooner, over a single frame and a batch."""

    def seconds(runner: Runner) -> float:
        started = time.perf_counter()
        runner(sample[:1])
        runner(sample)
        return time.perf_counter() - started

    pairs = zip(challenger(sample), holder(sample), strict=True)
    agrees = all(np.allclose(ours, theirs, rtol=1e-5, atol=1e-5) for ours, theirs in pairs)
    return agrees and min(map(seconds, [challenger] * 9)) < min(map(seconds, [holder] * 9))
