"""The polar features of Dasari et al. (2022) at full size, for the `paper` preset."""

import cv2
import numpy as np

from meltwatch_training.arrays import Images, Reals

_ANGLES = 360


def full_polar(images: Images) -> Reals:
    """(n, radius + 360): the two axis projections of the polar image about the frame's centre."""
    height, width = images.shape[1:]
    radius, centre = min(height, width) // 2, ((width - 1) / 2, (height - 1) / 2)
    features = np.empty((len(images), radius + _ANGLES), np.float32)
    for row, image in zip(features, images, strict=True):
        polar = cv2.warpPolar(
            image.astype(np.float32),
            (radius, _ANGLES),
            centre,
            radius,
            cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS,
        )
        row[:radius], row[radius:] = polar.mean(axis=0), polar.mean(axis=1)
    return features
