"""From light to pixel values: the protective window, and a 12-bit sensor."""

import cv2
import numpy as np

from meltwatch_models.frames import Floats, Frame, Size

FULL_SCALE = 4095
BLACK_LEVEL = 64
POOL_COUNTS = 3800
NOISE_PER_ROOT_COUNT = 0.7
NOISE_OFFSETS = 1 << 16
SPECKS = 45


class ProtectiveWindow:
    """Fumes dim and blur the picture, and spatter leaves specks."""

    def __init__(self, size: Size, rng: np.random.Generator) -> None:
        self._side = min(size)
        specks = np.zeros(size, np.float32)
        for x, y, radius, depth in rng.random((SPECKS, 4)).tolist():
            centre = int(x * size.width), int(y * size.height)
            cv2.circle(specks, centre, round(self._side * 0.03 * radius), 0.3 + 0.6 * depth, -1)
        blurred = cv2.GaussianBlur(specks, (0, 0), self._side * 0.012)
        self._full_loss = 1 - 0.6 * (1 - blurred)

    def pass_through(self, picture: Floats, fouling: float) -> Floats:
        """`fouling` runs from 0, clean, to 1."""
        reach = 2 * round(self._side * 0.035) + 1
        haze = cv2.blur(picture, (reach, reach))
        seen = cv2.addWeighted(picture, 1 - 0.8 * fouling, haze, 0.8 * fouling, 0)
        return np.asarray(seen * (1 - fouling * self._full_loss), np.float32)


class Sensor:
    """Shot noise on a black level.

    Fresh noise would cost more than the rest of the frame. Each frame adds two stretches of one
    bank instead: over four billion patterns, so a classifier has none to memorise.
    """

    def __init__(self, size: Size, rng: np.random.Generator) -> None:
        self._size = size
        self._bank = rng.standard_normal(NOISE_OFFSETS + size.height * size.width, np.float32)
        self._bank *= NOISE_PER_ROOT_COUNT / 2**0.5

    def expose(self, picture: Floats, light: float, first: int, second: int) -> Frame:
        """Uses up `picture`. `first` and `second`, below NOISE_OFFSETS, choose the noise."""
        counts = picture.reshape(-1)
        counts *= POOL_COUNTS * light
        counts += BLACK_LEVEL
        noise = self._bank[first : first + counts.size] + self._bank[second : second + counts.size]
        noise *= np.sqrt(counts)
        counts += noise
        return counts.clip(0, FULL_SCALE, out=counts).astype(np.uint16).reshape(self._size)
