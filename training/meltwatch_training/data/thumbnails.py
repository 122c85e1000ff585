"""Tiny copies of pictures: an embedding that needs no download."""

import cv2
import numpy as np

from meltwatch_models.frames import Floats
from meltwatch_training.arrays import Images


def thumbnails(images: Images, side: int = 16) -> Floats:
    """Each image shrunk to `side` × `side` and flattened: (n, side²)."""
    small = np.empty((len(images), side, side), np.float32)
    for index, image in enumerate(images):
        small[index] = cv2.resize(
            image.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA
        )
    return small.reshape(len(images), -1)
