"""Running frames through a set of augmentations."""

import numpy as np

from meltwatch_training.arrays import Images, Ints
from meltwatch_training.augmentation.pool import POOL, Scene

_SAMPLE = 200


def vary(images: Images, labels: Ints, names: str, seed: int, chance: float) -> Images:
    """A copy of each image, through each of the comma-separated `names` with `chance`.

    Every copy goes through at least one.
    """
    random = np.random.default_rng(seed)
    steps = [step for name, step in POOL.items() if name in names.split(",")]
    dark, bright = np.quantile(images[:: 1 + len(images) // _SAMPLE], [0.001, 0.999]).tolist()
    peers = {label: np.flatnonzero(labels == label) for label in np.unique(labels)}
    varied = np.empty_like(images)
    for index, (picture, label) in enumerate(zip(images, labels, strict=True)):
        scene = Scene(random, dark, bright, images[random.choice(peers[label])])
        used = random.random(len(steps)) < chance
        used[random.integers(len(steps))] |= not used.any()
        for number in np.flatnonzero(used):
            picture = steps[number](np.ascontiguousarray(picture, np.float32), scene)
        if images.dtype.kind != "f":
            picture = picture.round().clip(0, np.iinfo(images.dtype).max)
        varied[index] = picture
    return varied


def add_varied(images: Images, labels: Ints, names: str | None, seed: int) -> tuple[Images, Ints]:
    """The frames, then a varied copy of each: good ones too, or the variation would mean defect."""
    if not names:
        return images, labels
    return np.concatenate([images, vary(images, labels, names, seed, 0.5)]), np.tile(labels, 2)
