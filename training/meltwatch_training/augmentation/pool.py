"""The augmentations. The paper's tables of strengths are not at hand, so these are our own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from meltwatch_training.arrays import Reals
from meltwatch_training.augmentation.moving_least_squares import deform
from meltwatch_training.balancers.rotation import rotate

Picture = NDArray[Any]
_MESH = 16


@dataclass(frozen=True)
class Scene:
    """What an augmentation may use besides its (height, width) float picture."""

    random: np.random.Generator
    dark: float
    bright: float
    """The data set's range of values, so that strengths suit any bit depth."""
    peer: Picture
    """Another frame of the same class."""

    @property
    def span(self) -> float:
        return self.bright - self.dark

    def jitter(self, reach: float, *shape: int) -> Reals:
        return self.random.uniform(-reach, reach, shape)


def _project(picture: Picture, moves: Reals) -> Picture:
    """Move the corners, clockwise from the top left, by shares of the picture's size."""
    size = picture.shape[::-1]
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    before, after = ((each * size).astype(np.float32) for each in (corners, corners + moves))
    matrix = cv2.getPerspectiveTransform(before, after)
    return cv2.warpPerspective(picture, matrix, size, borderMode=cv2.BORDER_REFLECT)


def affine(picture: Picture, scene: Scene) -> Picture:
    first, second, third = scene.jitter(0.08, 3, 2)
    return _project(picture, np.array([first, second, third, first - second + third]))


def perspective(picture: Picture, scene: Scene) -> Picture:
    return _project(picture, scene.jitter(0.1, 4, 2))


def rotation(picture: Picture, scene: Scene) -> Picture:
    return np.asarray(rotate(picture[None], scene.jitter(180, 1))[0])


def transpose(picture: Picture, scene: Scene) -> Picture:
    return cv2.resize(picture.T, picture.shape[::-1])


def flip(picture: Picture, scene: Scene) -> Picture:
    return np.flip(picture, int(scene.random.integers(2)))


def moving_least_squares(picture: Picture, scene: Scene) -> Picture:
    height, width = picture.shape

    def grid(count: int) -> NDArray[np.complex128]:
        steps = (np.arange(count) + 0.5) / count
        return np.asarray(steps * width + 1j * height * steps[:, None])

    handles = grid(4).ravel()
    targets = handles + scene.jitter(0.05, len(handles), 2) @ np.array([width, 1j * height])
    # The field is smooth, so a coarse mesh of it is enough.
    moves = deform(grid(_MESH), handles, targets) - grid(_MESH)
    field = cv2.resize(np.dstack([moves.real, moves.imag]), (width, height))
    sources = np.indices(picture.shape)[::-1].transpose(1, 2, 0) + field
    return cv2.remap(
        picture, sources.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
    )


def gaussian_noise(picture: Picture, scene: Scene) -> Picture:
    strength = scene.random.uniform(0.01, 0.04) * scene.span
    return np.asarray(picture + scene.random.normal(0, strength, picture.shape))


def salt_and_pepper(picture: Picture, scene: Scene) -> Picture:
    luck, share = scene.random.random(picture.shape), scene.random.uniform(0.002, 0.01)
    return np.select([luck < share, luck > 1 - share], [scene.dark, scene.bright], picture)


def brightness(picture: Picture, scene: Scene) -> Picture:
    contrast, lift = scene.jitter(1, 2) * (0.25, 0.1 * scene.span)
    return np.asarray(picture + contrast * (picture - picture.mean()) + lift)


def blur(picture: Picture, scene: Scene) -> Picture:
    return cv2.GaussianBlur(picture, (0, 0), scene.random.uniform(0.5, 1.2))


def erase(picture: Picture, scene: Scene) -> Picture:
    shares = scene.random.uniform(0.1, 0.25, 2)
    start = scene.random.uniform(0, 1 - shares)
    (top, left), (bottom, right) = (np.array([start, start + shares]) * picture.shape).astype(int)
    erased = picture.copy()
    erased[top : bottom + 1, left : right + 1] = picture.mean()
    return erased


def mix(picture: Picture, scene: Scene) -> Picture:
    return np.asarray(picture + scene.random.uniform(0.1, 0.3) * (scene.peer - picture))


POOL: dict[str, Callable[[Picture, Scene], Picture]] = {
    "mix": mix,
    "transpose": transpose,
    "flip": flip,
    "rotation": rotation,
    "affine": affine,
    "perspective": perspective,
    "mls": moving_least_squares,
    "blur": blur,
    "brightness": brightness,
    "erase": erase,
    "gaussian-noise": gaussian_noise,
    "salt-and-pepper": salt_and_pepper,
}
"""In the order of use: the scene first, then the lens, then the sensor."""
