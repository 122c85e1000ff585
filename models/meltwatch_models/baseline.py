"""A model for a camera that was re-mounted, or has a new window."""

import onnx
from onnx import helper, numpy_helper

from meltwatch_models.devices import INPUT_NAME
from meltwatch_models.model import Model
from meltwatch_models.packing import pack
from meltwatch_models.view import ViewChange

_CONSTANTS = _ROWS, _COLUMNS, _FILL = "baseline_rows", "baseline_columns", "baseline_fill"
_ACROSS, _DOWN, _RESULT = "baseline_across", "baseline_down", "baseline_image"


def with_baseline(model: Model, view: ViewChange) -> Model:
    """A copy that first takes frames from `view` back to the view that it was trained in.

    All that it has learned is kept. An earlier baseline is replaced.
    """
    info, proto = model.info, onnx.load_from_string(model.content)
    assert info.view is not None
    graph = proto.graph
    if info.baseline is None:
        for node in graph.node:
            node.input[:] = [_RESULT if name == INPUT_NAME else name for name in node.input]
        graph.node.insert(0, helper.make_node("MatMul", [INPUT_NAME, _COLUMNS], [_ACROSS]))
        graph.node.insert(1, helper.make_node("MatMul", [_ROWS, _ACROSS], [_DOWN]))
        graph.node.insert(2, helper.make_node("Add", [_DOWN, _FILL], [_RESULT]))
    else:
        del graph.initializer[-len(_CONSTANTS) :]
    correction = info.view.correction(view, info.preparation.input_size, ViewChange())
    graph.initializer.extend(map(numpy_helper.from_array, correction, _CONSTANTS))
    gain = view.since(info.baseline or ViewChange()).brightness
    changes = {
        "baseline": view,
        "peak_range": tuple(gain * peak for peak in info.peak_range),
        "good_from_peak": gain * info.good_from_peak,
        "named_from_peak": gain * info.named_from_peak,
    }
    return Model(pack(proto, info.model_copy(update=changes)))
