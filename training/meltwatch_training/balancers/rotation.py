"""Rotated copies of images."""

import cv2
import numpy as np

from meltwatch_training.arrays import Images, Reals


def rotate(images: Images, angles_deg: Reals) -> Images:
    """Turn each image about its centre.

    The corners are filled by mirroring: black ones would tell a classifier which are the copies.
    """
    height, width = images.shape[1:3]
    native = images.dtype in (np.uint8, np.uint16, np.float32, np.float64)
    turned = np.empty_like(images)
    for index, (image, angle) in enumerate(zip(images, angles_deg, strict=True)):
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), float(angle), 1)
        source = image if native else image.astype(np.float64)
        copy = cv2.warpAffine(source, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)
        turned[index] = (copy if native else copy.round()).reshape(image.shape)
    return turned
