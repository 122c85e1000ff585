"""The model file: its contract, frame preparation and inference."""

import os

# Unless told before it is imported, ONNX Runtime reports its use to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
