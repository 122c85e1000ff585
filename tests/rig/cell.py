import json
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from jsonschema import Draft202012Validator

from meltwatch_stream.simulator import SimulatedCell
from tests.rig.commands import Running

SCHEMAS = Path(__file__).parents[2] / "docs" / "schemas"


@cache
def validator(name):
    return Draft202012Validator(json.loads((SCHEMAS / f"{name}.json").read_text("utf-8")))


def sim_frames_of(settings, label, count):
    """Plain simulated frames of one label, as an (n, height, width) array."""
    plain = {"episodes_per_minute": 0 if label in ("ok", "idle") else 30, "severity": (0.9, 1.0)}
    cell = SimulatedCell(settings.model_copy(update={"seed": 77, **plain}))
    frames = []
    for index in range(3000, 10**6):
        truth = cell.truth(index)
        if truth.label == label and (label in ("ok", "idle") or truth.severity > 0.8):
            frame = cell.frame(index)
            if label != "idle" or frame.max() < 150:
                frames.append(frame)
        if len(frames) == count:
            return np.stack(frames)
    raise AssertionError(f"the simulated cell has no {label} frames")


@contextmanager
def monitoring(folder, broker, listener, settings="", *flags, env=None, **popen):
    """Run the cell c1 with these settings. What it published must fit the schemas and add up."""
    config = folder / "cell.toml"
    config.write_text(f'cell = "c1"\nbroker = "{broker.url}"\ndata_dir = "data"\n{settings}\n')
    env = {"MELTWATCH_METRICS__PORT": "0"} | (env or {})
    with Running("run", "--config", config, *flags, env=env, **popen) as running:
        yield running
    for name in ("frame", "alarm", "status", "reply"):
        heard = listener[name]
        for message in heard[:: len(heard) // 50 + 1]:
            validator(name).validate(message)
    for status in listener["status"]:
        if counts := status["frames"]:
            assert counts["seen"] == counts["judged"] + sum(counts["lost"].values())
            assert counts["judged"] == sum(counts["verdicts"].values())
