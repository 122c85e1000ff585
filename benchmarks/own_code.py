"""What the code that stands in for a library gains: python -m benchmarks.own_code

Needs the `dev` and `deep` extras. All times are processor time on one thread.
"""

import io
import time
import warnings

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier

from meltwatch_models.devices import INPUT_NAME, cpu_session
from meltwatch_models.frames import Size
from meltwatch_training.export.graph import Graph
from meltwatch_training.fitting.costs import latency_us
from meltwatch_training.learners.compact_network import CompactNetwork
from meltwatch_training.learners.forest import Forest


def best_ms(work):
    times = []
    for _ in range(7):
        started = time.thread_time()
        work()
        times.append(time.thread_time() - started)
    return 1000 * min(times)


def forest():
    """One of the forty forests that CADA grows in a training."""
    random = np.random.default_rng(0)
    labels = (np.arange(500) < 25).astype(np.int64)
    features = random.normal(labels[:, None], size=(500, 48)).astype(np.float32)
    own = best_ms(lambda: Forest.grow(features, labels, 16, 0).votes(features))
    library = RandomForestClassifier(16, random_state=0)
    other = best_ms(lambda: library.fit(features, labels).predict_proba(features))
    print(f"16 trees on 500 frames: {own:.1f} ms; RandomForestClassifier {other:.1f} ms")


class _Whole(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, images):
        features = self.network.body(images[:, None])
        return self.network.whole(torch.cat([features.amax((2, 3)), features.mean((2, 3))], 1))


def network():
    """The compact network on 50×50, as written by `Graph` and by torch's exporter."""
    compact, images = CompactNetwork(2).eval(), np.ones((1, 50, 50), np.float32)
    graph = Graph(Size(50, 50))
    features = compact.write_features(graph, graph.op("Unsqueeze", INPUT_NAME, [1]))
    own = graph.finish({"logits": (compact.write_whole(graph, features)[0], (2,))})
    with warnings.catch_warnings(action="ignore"):  # the newer exporter needs onnxscript too
        torch.onnx.export(
            _Whole(compact).eval(),
            (torch.from_numpy(images),),
            exported := io.BytesIO(),
            input_names=[INPUT_NAME],
            dynamic_axes={INPUT_NAME: [0]},
            dynamo=False,
        )
    for name, content in (("Graph", own.SerializeToString()), ("torch.onnx", exported.getvalue())):
        run = cpu_session(content).run
        took = latency_us(lambda batch, run=run: run(None, {INPUT_NAME: batch}), images)
        print(f"The compact network from {name}: {took:.1f} µs a frame")


if __name__ == "__main__":
    forest()
    network()
