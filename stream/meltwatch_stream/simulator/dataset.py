"""A labelled training set of simulated frames."""

import csv
import math
from pathlib import Path

import cv2
import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_models.info import CAPTURE_FILE
from meltwatch_stream.simulator import toolpath
from meltwatch_stream.simulator.cell import SimulatedCell
from meltwatch_stream.simulator.settings import SimSettings

LAYERS = 20
EPISODES_PER_MINUTE = 15
TRACK_START_S = 0.15
TRACK_START_SHARE = 0.1


def write_dataset(
    folder: Path, settings: SimSettings, good: int = 1350, defects: int = 150
) -> None:
    """Write laser-on frames of 20 layers as PNG, with `labels.csv` and `capture.json`.

    The build has 15 episodes a minute, whatever `settings` says, so that the defects differ.
    `folder` must be new or empty.
    """
    if min(good, defects) < 0:
        raise InputError(f"cannot write {good} good and {defects} defect frames; use 0 or more")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty; name a new folder for the simulated frames")
    cell = SimulatedCell(settings.model_copy(update={"episodes_per_minute": EPISODES_PER_MINUTE}))
    indices = _choose(cell, good, defects)
    (folder / "frames").mkdir(parents=True)
    rows: list[tuple[object, ...]] = [("file", "label", "layer")]
    for index in indices:
        name = f"frames/{index:08d}.png"
        # Noise hardly compresses, and trying would take most of the time.
        _, png = cv2.imencode(".png", cell.frame(index), [cv2.IMWRITE_PNG_COMPRESSION, 0])
        (folder / name).write_bytes(png.tobytes())
        layer = 1 + int(index / settings.fps / toolpath.LAYER_S)
        rows.append((name, cell.truth(index).label, layer))
    (folder / CAPTURE_FILE).write_text(cell.capture.model_dump_json(indent=2), encoding="utf-8")
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def _choose(cell: SimulatedCell, good: int, defects: int) -> list[int]:
    """Frame numbers in order. The build runs on past 20 layers where those have too few."""
    fps = cell.settings.fps
    rng = np.random.default_rng(cell.settings.seed)
    # Strides keep the candidates few at high frame rates.
    stride = math.ceil(fps / 200)
    layers = LAYERS
    while True:
        indices = np.arange(0, int(layers * toolpath.LAYER_S * fps), stride)
        t_s = indices / fps
        since_s = np.array([toolpath.place_at(t).since_start_s for t in t_s.tolist()])
        bad = np.zeros(len(t_s), bool)
        for episode in cell.episodes(t_s[-1]):
            bad[slice(*np.searchsorted(t_s, [episode.start_s, episode.end_s]))] = True
        fine = (since_s < toolpath.TRACK_S) & ~bad
        if fine.sum() >= max(good, 1) and bad.sum() >= defects:
            break
        layers *= 2
    # A young pool is small and dim, like a stubbing one, so a model needs to see enough of them.
    boost = TRACK_START_SHARE * toolpath.TRACK_S / TRACK_START_S
    weights = np.where(since_s[fine] < TRACK_START_S, boost, 1)
    chosen = rng.choice(indices[fine], good, replace=False, p=weights / weights.sum()).tolist()
    return sorted(chosen + rng.choice(indices[bad], defects, replace=False).tolist())
