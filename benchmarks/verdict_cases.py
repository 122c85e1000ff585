"""Real recordings through `meltwatch train` and `meltwatch run`, as a subscriber hears them.

`benchmarks.verdicts` prints these cases, and the tests assert on the quick ones.
"""

import csv
import json
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from meltwatch_models.frames import read_image
from meltwatch_stream.sources.opening import open_reader
from tests.rig.commands import meltwatch
from tests.rig.listener import Listener

DED_FPS, ARC_FPS, WIRE_FPS = 6.5, 25, 15
_UNSTEADY = 4 * ARC_FPS
"""The frames at each end of an arc weld in which the arc starts or stops."""


@dataclass(frozen=True)
class Replayed:
    frames: list[dict]
    alarms: list[dict]
    """The last revision of each."""
    status: dict

    @property
    def verdicts(self):
        return np.array([each["verdict"] for each in self.frames])

    def share(self, verdict, among=slice(None)):
        return float(np.mean(self.verdicts[among] == verdict))

    @property
    def kinds(self):
        return Counter(each["kind"] for each in self.alarms)

    def alarmed(self, *kinds):
        """Which frames lie within an alarm of these kinds."""
        inside = np.zeros(len(self.frames), bool)
        for each in self.alarms:
            inside[each["first_seq"] : each["last_seq"] + 1] |= each["kind"] in kinds
        return inside


class Commands:
    """Saves frames as a user would, and runs the commands on them with default settings."""

    def __init__(self, folder, broker_url):
        self._folder, self._url, self._numbers = Path(folder), broker_url, count()

    def _new(self, name):
        path = self._folder / f"{name}{next(self._numbers)}"
        path.mkdir()
        return path

    def save(self, frames, fps):
        folder = self._new("recording")
        np.save(folder / "frames.npy", frames)
        (folder / "capture.json").write_text(json.dumps({"fps": fps} if fps else {}))
        return folder

    def train(self, data, *flags):
        """The model file, and what `train --json` printed."""
        model = self._new("model") / "model.onnx"
        return model, json.loads(meltwatch("train", data, "--out", model, "--json", *flags).stdout)

    def teach(self, good, fps):
        folder = self._new("reference")
        self.save(good, fps).rename(folder / "ok")
        (folder / "ok" / "capture.json").rename(folder / "capture.json")
        return self.train(folder)

    def train_on(self, wall, which, *flags):
        folder = self._new("labelled")
        with (folder / "labels.csv").open("w", newline="") as file:
            rows = [(path, label, layer) for path, label, layer in np.array(wall.rows)[which]]
            csv.writer(file).writerows([("file", "label", "layer"), *rows])
        return self.train(folder, "--fps", DED_FPS, *flags)

    def replay(self, model, frames, fps, data_dir=None):
        source, cell = self.save(frames, fps), f"c{next(self._numbers)}"
        with Listener(self._url, cell) as listener:
            meltwatch(
                *("run", "--source", source, "--model", model, "--broker", self._url),
                *("--cell", cell, "--data-dir", data_dir or self._new("data")),
                env={"MELTWATCH_METRICS__PORT": "0"},
            )
            status = listener.wait("status", state="offline")
        (source / "frames.npy").unlink()
        assert len(listener["frame"]) == len(frames)
        alarms = {each["id"]: each for each in listener["alarm"]}
        return Replayed(listener["frame"], list(alarms.values()), status)


class Wall:
    """The DED frames, with their labels and layers."""

    def __init__(self, root):
        folder = Path(root).resolve() / "ded-porosity"
        with (folder / "labels.csv").open() as file:
            table = list(csv.DictReader(file))
        self.rows = [(str(folder / row["file"]), row["label"], row["layer"]) for row in table]
        self.frames = np.stack([read_image(folder / row["file"]) for row in table])
        self.porous = np.array([row["label"] == "porosity" for row in table])
        self.layer = np.array([int(row["layer"]) for row in table])
        self.fold = self.layer // 2 % 5


def recording(path, shrink=1):
    with closing(open_reader(Path(path))) as reader:
        frames = (reader.frame(index) for index in range(reader.length))
        zoom = {"fx": 1 / shrink, "fy": 1 / shrink, "interpolation": cv2.INTER_AREA}
        return np.stack([cv2.resize(frame, None, **zoom) for frame in frames])


def steady_welds(root):
    """Each steady arc weld's two halves."""
    for path in sorted(Path(root).glob("arc-weld-thermal/steady/*/frames.npy")):
        yield np.array_split(np.load(path)[_UNSTEADY:-_UNSTEADY], 2)


def dimmed(frames, factor):
    return np.stack([(frame * factor).round().astype(frame.dtype) for frame in frames])


def shifted(frames, right, down=0.0):
    """Moved by shares of the sides; the edge is repeated."""
    height, width = frames.shape[1:]
    rows = (np.arange(height) - round(down * height)).clip(0, height - 1)
    columns = (np.arange(width) - round(right * width)).clip(0, width - 1)
    return frames[:, rows][:, :, columns]
