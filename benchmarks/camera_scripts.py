"""The two hand-written camera scripts that the monitor is measured against.

python -m benchmarks.camera_scripts per-frame|batched MODEL PRODUCER.cti PORT

Both take frames with harvesters' `fetch`, classify them by a forest in ONNX Runtime on one thread,
and publish one JSON message a frame with paho, with TCP_NODELAY and no paho thread. They end when
the camera falls silent. The per-frame script is the ONNX script of `peer_scripts`. The batched one
halves each frame down to about 50 pixels a side, and takes 32 frames' ring and sector sums in one
matrix product.
"""

import json
import sys
import time
from contextlib import suppress
from functools import cache

import cv2
import numpy as np
from genicam.gentl import TimeoutException
from harvesters.core import Harvester
from paho.mqtt.client import CallbackAPIVersion, Client

from benchmarks.peer_scripts import TOPIC, onnx_session, polar_features

BATCH, BUFFER_BYTES = 32, 128 * 10**6
_PARTS = 24


def halved(frame):
    while frame.size > 90 * 90:
        height, width = (side // 2 for side in frame.shape)
        even = frame[: 2 * height, : 2 * width]
        frame = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
    return frame


@cache
def _rings_and_sectors(height, width):
    down, across = np.meshgrid(*(np.linspace(-1, 1, n) for n in (height, width)), indexing="ij")
    ring = np.minimum(np.hypot(down, across) * _PARTS, _PARTS - 1).astype(int)
    sector = (np.arctan2(down, across) / (2 * np.pi) % 1 * _PARTS).astype(int)
    one_hot = np.eye(_PARTS, dtype=np.float32)
    return np.hstack([one_hot[ring.ravel()], one_hot[sector.ravel()]])


def sums(small):
    return small.reshape(len(small), -1) @ _rings_and_sectors(*small.shape[1:])


def frames_of(camera):
    """Each frame with its number. It is valid until the next one is asked for."""
    with suppress(TimeoutException):
        while True:
            with camera.fetch(timeout=0.5) as buffer:
                picture = buffer.payload.components[0]
                yield buffer.module.frame_id, picture.data.reshape(picture.height, picture.width)


def per_frame(frames, classify, publish):
    for seq, frame in frames:
        publish(seq, time.time(), classify(polar_features(frame))[0])


def batched(frames, classify, publish):
    small, waiting = None, []

    def flush():
        scores = classify(sums(small[: len(waiting)]))
        for (seq, taken_s), score in zip(waiting, scores, strict=True):
            publish(seq, taken_s, score)
        waiting.clear()

    for seq, frame in frames:
        frame = halved(frame)
        if small is None:
            small = np.empty((BATCH, *frame.shape), np.float32)
        small[len(waiting)] = frame
        waiting.append((seq, time.time()))
        if len(waiting) == BATCH:
            flush()
    if waiting:
        flush()


def main(kind, model, producer, port):
    cv2.setNumThreads(1)
    client = Client(CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", int(port), keepalive=600)
    session = onnx_session(model, client)

    def classify(features):
        return session.run(["probabilities"], {"X": features})[0][:, 1].tolist()

    def publish(seq, taken_s, score):
        message = {"seq": seq, "t_us": int(taken_s * 1e6), "defect": score >= 0.5, "score": score}
        client.publish(TOPIC, json.dumps(message))

    with Harvester() as harvester:
        harvester.add_file(producer)
        harvester.update()
        with harvester.create(0) as camera:
            size = camera.remote_device.node_map.PayloadSize.value
            camera.num_buffers = min(BUFFER_BYTES // size, 4096)  # as many as the monitor has
            camera.start()
            {"per-frame": per_frame, "batched": batched}[kind](frames_of(camera), classify, publish)
    while client.want_write():
        client.loop(0.01)
    client.disconnect()


if __name__ == "__main__":
    main(*sys.argv[1:])
