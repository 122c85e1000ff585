"""Small synthetic pools, quick to make and to learn."""

import cv2
import numpy as np

from meltwatch_training import Dataset, TrainSettings

FOREST = TrainSettings(model="polar-forest", rotation_deg=15)


def pools(labels, size=(32, 32), seed=0):
    """12-bit frames: `ok` is round, `wide` and `tall` are stretched, `faint` is nearly `ok`."""
    random = np.random.default_rng(seed)
    down, across = np.meshgrid(*(np.linspace(-1, 1, side) for side in size), indexing="ij")
    radii = {"ok": (0.4, 0.4), "wide": (0.4, 0.7), "tall": (0.7, 0.3), "faint": (0.4, 0.405)}
    frames = []
    for label in labels:
        height, width = radii[label] * random.normal(1, 0.03, 2)
        pool = 3000 * np.exp(-((down / height) ** 2) - (across / width) ** 2)
        frames.append(pool + random.normal(200, 20, size))
    return np.array(frames).astype(np.uint16)


def mixed_labels(seed=0, **counts):
    labels = np.repeat(list(counts), list(counts.values()))
    return np.random.default_rng(seed).permutation(labels)


def pool_dataset(seed=0, size=(32, 32), layers=8, **counts):
    labels = mixed_labels(seed, **counts)
    groups = [f"layer {index * layers // len(labels)}" for index in range(len(labels))]
    return Dataset.from_frames(pools(labels, size, seed), labels, groups)


def write_image(path, frame):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), frame)[1])


def write_class_folders(folder, seed=0, size=(32, 32), **counts):
    labels = mixed_labels(seed, **counts)
    for index, (frame, label) in enumerate(zip(pools(labels, size, seed), labels, strict=True)):
        write_image(folder / label / f"frame{index}.png", frame)
    return folder
