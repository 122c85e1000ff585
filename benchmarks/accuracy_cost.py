"""A model's inference time beside that of ResNet-50, both in ONNX Runtime on one thread.

    python -m benchmarks.accuracy_cost MODEL.onnx ...

Needs the `pretrained` extra. ResNet-50 runs at 224×224; its weights do not affect its speed.
"""

import sys
import time

import numpy as np
import timm
import torch

from meltwatch_models.devices import cpu_session
from meltwatch_models.model import Model


def microseconds(run, batch: np.ndarray, repeats: int) -> float:
    """The best time per frame."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        run(batch)
        times.append(time.perf_counter() - started)
    return min(times) / len(batch) * 1e6


def main() -> None:
    picture = torch.rand(1, 3, 224, 224)
    network = timm.create_model("resnet50", num_classes=0).eval()
    program = torch.onnx.export(network, (picture,), input_names=["x"], dynamo=True, verbose=False)
    session = cpu_session(program.model_proto.SerializeToString())
    resnet_us = microseconds(lambda batch: session.run(None, {"x": batch}), picture.numpy(), 20)
    print("| Model | µs, one frame | Times faster | µs, batch 64 | Times faster |")
    print("|---|---|---|---|---|")
    print(f"| ResNet-50 | {resnet_us:,.0f} | | | |")
    for path in sys.argv[1:]:
        model = Model.load(path)
        size = model.info.preparation.input_size
        images = np.random.default_rng(0).uniform(0, model.info.peak_range[1], (64, *size))
        times = [microseconds(model.infer, images[:n].astype(np.float32), 50) for n in (1, 64)]
        cells = " | ".join(f"{each:.1f} | {resnet_us / each:,.0f}" for each in times)
        print(f"| {model.info.card['settings']['model']}, {size} | {cells} |")


if __name__ == "__main__":
    main()
