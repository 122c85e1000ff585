"""Writing ONNX graphs one operator at a time."""

from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from meltwatch_models.frames import Size
from meltwatch_models.model import INPUT_NAME, IR_VERSION, ML_OPSET, OPSET

ML_DOMAIN = "ai.onnx.ml"
Operand: TypeAlias = str | float | list[int] | NDArray[Any]
"""A tensor's name, or a constant. Whole numbers become int64, except in arithmetic."""

_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div", "Gemm", "MatMul", "Max", "Min"})


class Graph:
    """A graph under construction, whose input is a batch of images of `size`."""

    def __init__(self, size: Size) -> None:
        self.size = size
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._opsets = {"": OPSET, ML_DOMAIN: ML_OPSET}

    def op(self, kind: str, *operands: Operand, domain: str = "", **attributes: Any) -> str:
        """Add one operator, and return the name of its result."""
        inputs = [
            each if isinstance(each, str) else self._constant(each, kind) for each in operands
        ]
        name = f"{kind.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], domain=domain, **attributes))
        return name

    def include(self, other: onnx.ModelProto, source: str) -> list[str]:
        """Feed `source` into a copy of another one-input graph; return its outputs' names."""
        self.require(other)
        copy = onnx.compose.add_prefix_graph(other.graph, f"part{len(self._nodes)}_")
        self._nodes += [helper.make_node("Identity", [source], [copy.input[0].name]), *copy.node]
        self._constants += copy.initializer
        return [output.name for output in copy.output]

    def require(self, other: onnx.ModelProto) -> None:
        """Take on the newer operator sets of a graph that becomes part of this one."""
        for each in other.opset_import:
            self._opsets[each.domain] = max(self._opsets.get(each.domain, 0), each.version)

    def finish(self, outputs: dict[str, tuple[str, tuple[int, ...]]]) -> onnx.ModelProto:
        """The model. `outputs` maps each public name to its tensor and its shape per frame."""
        renames = [helper.make_node("Identity", [each], [n]) for n, (each, _) in outputs.items()]
        graph = helper.make_graph(
            [*self._nodes, *renames],
            "meltwatch",
            [_batch(INPUT_NAME, self.size)],
            [_batch(name, shape) for name, (_, shape) in outputs.items()],
            self._constants,
        )
        opsets = [helper.make_opsetid(*each) for each in self._opsets.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)

    def _constant(self, value: float | list[int] | NDArray[Any], kind: str) -> str:
        array = np.asarray(value)
        is_index = array.dtype.kind == "i" and kind not in _ARITHMETIC
        array = array.astype(np.int64 if is_index else np.float32)
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name


def _batch(name: str, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["frames", *shape])
