"""Choosing a device, with ONNX Runtime's CPU provider standing in for a GPU."""

import os

import numpy as np
import onnxruntime
import pytest

from meltwatch_models.errors import MeltwatchError
from meltwatch_models.model import Model

TF32 = "NVIDIA_TF32_OVERRIDE"


class StandInGpu:
    """Switches for the faults of a GPU that `install` makes ONNX Runtime seem to have."""

    def __init__(self):
        self.loads, self.has_memory, self.runs = True, True, True
        self.score_errors = {}  # by batch size
        self.tf32_at_start = []

    def install(self, monkeypatch):
        gpu, to_value = self, onnxruntime.OrtValue.ortvalue_from_numpy

        class Binding(onnxruntime.IOBinding):
            def bind_output(self, name, memory):
                self.names = [*getattr(self, "names", []), name]
                super().bind_output(name, "cpu")

            def copy_outputs_to_cpu(self):
                outputs = super().copy_outputs_to_cpu()
                score = outputs[at := self.names.index("score")]
                outputs[at] = score + gpu.score_errors.get(len(score), 0)
                return outputs

        class Session(onnxruntime.InferenceSession):
            def __init__(self, content, options, providers, **more):
                super().__init__(content, options, providers=["CPUExecutionProvider"])
                self.asked = [each[0] for each in providers if isinstance(each, tuple)]
                gpu.tf32_at_start += [os.environ.get(TF32)] * bool(self.asked)

            def get_providers(self):
                return self.asked if gpu.loads else ["CPUExecutionProvider"]

            def io_binding(self):
                return Binding(self)

            def run_with_iobinding(self, binding):
                if not gpu.runs:
                    raise RuntimeError("no kernel image is available")
                super().run_with_iobinding(binding)

        def allocate(array, memory, index):
            if not gpu.has_memory:
                raise RuntimeError("out of memory")
            return to_value(array)

        available = ["TensorrtExecutionProvider", "CUDAExecutionProvider"]
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: available)
        monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
        monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
        monkeypatch.setattr(onnxruntime.OrtValue, "ortvalue_from_numpy", allocate)
        monkeypatch.setattr(
            "meltwatch_models.devices._seconds", lambda runner, _: 2 - hasattr(runner, "outputs")
        )
        monkeypatch.setenv(TF32, "1")


@pytest.fixture
def gpu(monkeypatch):
    (stand_in := StandInGpu()).install(monkeypatch)
    return stand_in


@pytest.mark.parametrize(("asked", "chosen"), [("auto", "cuda"), ("tensorrt", "tensorrt")])
def test_a_sound_gpu_is_taken_with_tf32_off(gpu, sim_model, asked, chosen):
    assert Model.load(sim_model, asked).device == chosen
    assert gpu.tf32_at_start == ["0"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"runs": False}, "no kernel image"),
        ({"has_memory": False}, "out of memory"),
        ({"score_errors": {128: 3e-5}}, "another `score` than the CPU, by 3e-05"),
        ({"score_errors": {1: np.nan}}, "another `score`"),
    ],
)
def test_an_unsound_gpu_is_passed_over_by_auto_and_refused_by_name(
    gpu, sim_model, caplog, fault, cause
):
    vars(gpu).update(fault)
    assert Model.load(sim_model, "auto").device == "cpu"
    assert cause in caplog.text
    for device in "cuda", "tensorrt":
        with pytest.raises(MeltwatchError, match=cause):
            Model.load(sim_model, device)


def test_missing_libraries_are_no_warning_and_tensorrt_is_not_promised(gpu, sim_model, caplog):
    gpu.loads = False
    assert (Model.load(sim_model, "auto").device, caplog.messages) == ("cpu", [])
    with pytest.raises(MeltwatchError, match="TensorRT libraries, which no extra brings"):
        Model.load(sim_model, "tensorrt")


def test_a_gpu_that_fails_later_is_named(gpu, sim_model):
    model = Model.load(sim_model, "cuda")
    gpu.runs = False
    with pytest.raises(MeltwatchError, match="the GPU failed to run the model"):
        model.infer(np.zeros((1, *model.info.preparation.input_size), np.float32))
