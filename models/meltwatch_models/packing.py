"""Making a model file from a graph and its metadata."""

import onnx

from meltwatch_models.checksum import BLANK, CHECKSUM_KEY, fill_checksum
from meltwatch_models.info import METADATA_KEY, ModelInfo
from meltwatch_models.model import IR_VERSION


def pack(graph: onnx.ModelProto, info: ModelInfo) -> bytes:
    """The content of a model file. `Model(content)` checks it against the contract."""
    packed = onnx.ModelProto()
    packed.CopyFrom(graph)
    packed.ir_version = IR_VERSION
    packed.producer_name = "meltwatch"
    onnx.helper.set_model_props(packed, {METADATA_KEY: info.model_dump_json(), CHECKSUM_KEY: BLANK})
    onnx.checker.check_model(packed)
    return fill_checksum(packed.SerializeToString(deterministic=True))
