"""Running a graph on the CPU or a GPU."""

import contextlib
import io
import logging
import os
import time
from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import onnxruntime

from meltwatch_models.errors import MeltwatchError
from meltwatch_models.frames import Floats

Device: TypeAlias = Literal["auto", "cpu", "cuda", "tensorrt"]

INPUT_NAME = "image"
MAX_BATCH = 128
FIXED_BATCHES = (1, 8, 32, MAX_BATCH)

SCORE_TOLERANCE = 1e-5
"""By how much `run` and `score` may differ. TF32 would move scores by far more."""
OTHER_TOLERANCE = 1e-4
"""For the other outputs, as a share of each one's largest value."""

_CUDA = ("CUDAExecutionProvider", {"use_tf32": "0"})
_GPU_PROVIDERS: dict[str, list[tuple[str, dict[str, str]]]] = {
    "cuda": [_CUDA],
    "tensorrt": [("TensorrtExecutionProvider", {}), _CUDA],
}
_REMEDIES = {
    "cuda": "check the NVIDIA driver and install the `cuda` extra, or use --device cpu",
    "tensorrt": "check the NVIDIA driver, install the `cuda` extra, and put NVIDIA's TensorRT "
    "libraries, which no extra brings, on the library path; or use --device cpu",
}
log = logging.getLogger("meltwatch")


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
    remedy = _REMEDIES[device]
    if wanted not in onnxruntime.get_available_providers():
        raise MeltwatchError(f"this build of ONNX Runtime has no {device}; {remedy}")
    # TensorRT has no option for TF32, and this is read once, by the process's first GPU session.
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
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
        self.outputs: list[str] = [output.name for output in session.get_outputs()]
        self._slots: dict[int, tuple[Floats, Any, Any]] = {}
        for batch in FIXED_BATCHES:
            padded = np.zeros((batch, *size), np.float32)
            try:
                resident = onnxruntime.OrtValue.ortvalue_from_numpy(padded.copy(), memory, 0)
                binding = session.io_binding()
                binding.bind_ortvalue_input(INPUT_NAME, resident)
                for name in self.outputs:
                    binding.bind_output(name, memory)
            except Exception as error:
                raise _failed(error) from error
            self._slots[batch] = padded, resident, binding
            self(padded)

    def __call__(self, images: Floats, /) -> list[Floats]:
        count = len(images)
        if count > MAX_BATCH:
            parts = [self(images[at : at + MAX_BATCH]) for at in range(0, count, MAX_BATCH)]
            return [np.concatenate(column) for column in zip(*parts, strict=True)]
        padded, resident, binding = self._slots[min(n for n in FIXED_BATCHES if n >= count)]
        padded[:count] = images
        try:
            resident.update_inplace(padded)
            self._session.run_with_iobinding(binding)
            return [output[:count].copy() for output in binding.copy_outputs_to_cpu()]
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise _failed(error) from error


def _failed(error: Exception) -> MeltwatchError:
    return MeltwatchError(
        f"the GPU failed to run the model ({error}); check its driver and free memory with "
        "nvidia-smi, or use --device cpu"
    )


def choose(content: bytes, cpu: Runner, sample: Floats, device: Device) -> tuple[str, Runner]:
    """The runner for `device`, which must agree with the CPU. `auto` takes CUDA if it is faster."""
    if device == "cpu":
        return "cpu", cpu
    name, session = "cuda" if device == "auto" else device, None
    try:
        session = gpu_session(content, name)
        gpu = BoundRunner(session, sample.shape[1:3])
        _check_agreement(gpu, cpu(sample), sample, name)
        if device != "auto" or _seconds(gpu, sample) < _seconds(cpu, sample):
            return name, gpu
    except MeltwatchError as error:
        if device != "auto":
            raise
        if session is not None:  # having no GPU is nothing to warn of
            log.warning("the model runs on the CPU, since %s", error)
    return "cpu", cpu


def _check_agreement(gpu: BoundRunner, on_cpu: Sequence[Floats], sample: Floats, name: str) -> None:
    """Each batch shape is tried, since a GPU picks its kernels by shape."""
    for batch in FIXED_BATCHES:
        rows = np.arange(batch) % len(sample)
        for output, found, wanted in zip(gpu.outputs, gpu(sample[rows]), on_cpu, strict=True):
            largest = max(1.0, float(np.abs(wanted).max()))
            allowed = SCORE_TOLERANCE if output == "score" else OTHER_TOLERANCE * largest
            if not (gap := np.abs(found - wanted[rows]).max()) <= allowed:  # NaN fails too
                raise MeltwatchError(
                    f"{name} gives another `{output}` than the CPU, by {gap:.2g} where "
                    f"{allowed:.2g} is allowed; use --device cpu"
                )


def _seconds(runner: Runner, sample: Floats) -> float:
    """The best of nine times for a single frame and a batch."""
    times = []
    for _ in range(9):
        started = time.perf_counter()
        runner(sample[:1])
        runner(sample)
        times.append(time.perf_counter() - started)
    return min(times)
