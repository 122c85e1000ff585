"""The ONNX graph and its check."""
