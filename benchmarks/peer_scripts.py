"""The two hand-written scripts that the monitor is measured against.

python -m benchmarks.peer_scripts paper|onnx MODEL FRAMES PORT LOOPS FPS|max

Both take the paper's features from `cv2.warpPolar` and publish one JSON message per frame with
paho. The paper script predicts with scikit-learn. The ONNX script has the same forest in ONNX
Runtime on one thread, sets TCP_NODELAY and runs no paho thread. Both decode their frames first.
"""

import json
import os
import pickle
import socket
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from paho.mqtt.client import CallbackAPIVersion, Client

TOPIC = "meltwatch/c1/frame"


def polar_features(frame):
    height, width = frame.shape
    radius = min(height, width) // 2
    polar = cv2.warpPolar(frame, (radius, 360), (width / 2, height / 2), radius, cv2.INTER_LINEAR)
    by_radius = cv2.reduce(polar, 0, cv2.REDUCE_SUM, dtype=cv2.CV_32F)
    by_angle = cv2.reduce(polar, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32F)
    return np.concatenate((by_radius, by_angle.T), axis=1)


def paper_script(model, client):
    forest = pickle.loads(model.read_bytes())
    client.loop_start()
    return lambda features: float(forest.predict_proba(features)[0, 1])


def onnx_session(model, client):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while not client.is_connected():
        client.loop(0.1)
    return session


def onnx_script(model, client):
    session = onnx_session(model, client)
    return lambda features: float(session.run(["probabilities"], {"X": features})[0][0, 1])


def main(kind, model, folder, port, loops, fps):
    cv2.setNumThreads(1)
    frames = [cv2.imread(path, cv2.IMREAD_UNCHANGED) for path in sorted(Path(folder).iterdir())]
    client = Client(CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", int(port), keepalive=600)
    score_of = {"paper": paper_script, "onnx": onnx_script}[kind](Path(model), client)
    score_of(polar_features(frames[0]))
    period_s, started_s = None if fps == "max" else 1 / float(fps), time.time()
    for seq, frame in enumerate(frames * int(loops)):
        taken_s = time.time()
        if period_s:
            now_s, taken_s = taken_s, started_s + seq * period_s
            if taken_s > now_s:
                time.sleep(taken_s - now_s)
        score = score_of(polar_features(frame))
        message = {"seq": seq, "t_us": int(taken_s * 1e6), "defect": score >= 0.5, "score": score}
        sent = client.publish(TOPIC, json.dumps(message))
    while not sent.is_published():
        client.loop(0.01) if kind == "onnx" else time.sleep(0.01)
    client.disconnect()


if __name__ == "__main__":
    main(*sys.argv[1:])
