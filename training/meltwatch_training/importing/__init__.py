"""Making a model file from an ONNX classifier that was trained elsewhere."""
