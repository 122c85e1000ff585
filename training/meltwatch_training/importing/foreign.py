"""An ONNX classifier from elsewhere: what it takes and gives, and how a graph calls it."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, inliner, version_converter

from meltwatch_models.devices import cpu_session
from meltwatch_models.errors import InputError
from meltwatch_models.frames import Floats, Size
from meltwatch_models.info import METADATA_KEY
from meltwatch_models.model import MAX_MODEL_BYTES, OPSET
from meltwatch_training.export.graph import Graph

_CHANNELS = (1, 3)
_BATCH = 32


class ForeignModel:
    """It takes (n, height, width) or, with 1 or 3 channels, NCHW or NHWC; n may be fixed at 1."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            model = inliner.inline_local_functions(onnx.load(path, "protobuf"))
            self.gives_logits = _to_logits(model.graph)
            self._session = cpu_session(model.SerializeToString())
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
        except Exception as error:  # neither onnx's nor ONNX Runtime's errors share a base class
            raise InputError(f"{path} is no ONNX model that can run here: {error}") from error
        if any(each.key == METADATA_KEY for each in model.metadata_props):
            raise InputError(f"{path} is one of meltwatch's already; use `meltwatch models add`")
        if model.ByteSize() > MAX_MODEL_BYTES:
            raise InputError(f"{path} is over the limit of 1 GiB for a model")
        inputs = self._session.get_inputs()
        shape = [each if isinstance(each, int) and each > 0 else None for each in inputs[0].shape]
        self._axis = next((n for n in (1, 3) if len(shape) == 4 and shape[n] in _CHANNELS), None)
        fits = (len(shape) == 3 or self._axis) and shape[0] in (None, 1)
        if len(inputs) > 1 or inputs[0].type != "tensor(float)" or not fits:
            takes = " and ".join(f"{each.type} {each.shape}" for each in inputs)
            raise InputError(
                f"{path} takes {takes}; export it with one float32 input of (batch, 1 or 3, "
                "height, width) or (batch, height, width, 1 or 3), and a batch that is open or 1"
            )
        self.channels = (shape.pop(self._axis) or 1) if self._axis else 1
        self.size = Size(shape[1], shape[2]) if shape[1] and shape[2] else None
        self._one_by_one, self._input, self._model = shape[0] == 1, inputs[0].name, model

    def run(self, images: Floats) -> Floats:
        """Its first output as (n, values), for scaled (n, channels, height, width) images."""
        fed = images[:, 0] if self._axis is None else np.moveaxis(images, 1, self._axis)
        step = 1 if self._one_by_one else _BATCH
        parts = (np.ascontiguousarray(fed[at : at + step]) for at in range(0, len(fed), step))
        try:
            results = [self._session.run(None, {self._input: part})[0] for part in parts]
            return np.concatenate(results).reshape(len(images), -1)
        except Exception as error:
            raise InputError(
                f"{self.path} fails on a batch of {Size(*images.shape[2:])} images ({error}); "
                "give its own --size, or export it with a batch of 1"
            ) from error

    def write(self, graph: Graph, images: str) -> str:
        """Add the operators that compute what `run` does."""
        model = self._current()
        if self._axis is None:
            images = graph.op("Squeeze", images, [1])
        elif self._axis == 3:
            images = graph.op("Transpose", images, perm=[0, 2, 3, 1])
        if not self._one_by_one:
            return graph.op("Flatten", graph.include(model, images)[0])
        # Such a graph may have the 1 built into its shapes, so it is run once for each frame.
        graph.require(model)
        body = onnx.compose.add_prefix_graph(model.graph, "each_")
        each = graph.op("Unsqueeze", images, [1])
        return graph.op("Flatten", graph.op("Scan", each, body=body, num_scan_inputs=1))

    def _current(self) -> onnx.ModelProto:
        model = self._model
        if next(each.version for each in model.opset_import if not each.domain) >= OPSET:
            return model
        try:
            return version_converter.convert_version(model, OPSET)
        except (RuntimeError, version_converter.ConvertError) as error:
            raise InputError(f"{self.path}: {error}; export it with opset {OPSET}") from error


def _to_logits(graph: onnx.GraphProto) -> bool:
    """Leave one input and output, and take off a last softmax or sigmoid, if there is one.

    Probabilities round to 0 and 1, and then no longer rank the frames.
    """
    constants = {each.name for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in constants]
    output = next(o for o in graph.output if o.type.tensor_type.elem_type == TensorProto.FLOAT)
    makers = {name: node for node in graph.node for name in node.output}
    name, found = output.name, False
    while not found and makers[name].op_type in ("Identity", "Softmax", "Sigmoid"):
        name, found = makers[name].input[0], makers[name].op_type != "Identity"
    graph.node.append(helper.make_node("Identity", [name], ["meltwatch_output"]))
    kept = onnx.ValueInfoProto(name="meltwatch_output", type=output.type)
    del graph.input[:], graph.output[:], graph.value_info[:]
    graph.input.extend(inputs)
    graph.output.append(kept)
    return found
