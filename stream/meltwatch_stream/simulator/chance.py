"""Randomness that can be looked up at any time or count, without drawing what came before."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Series: TypeAlias = NDArray[np.float64]

WAVES = 5


class Dice:
    """`count` uniform numbers in [0, 1) for each whole number, always the same ones."""

    def __init__(self, rng: np.random.Generator, count: int) -> None:
        self._keys = rng.integers(2**64, size=count, dtype=np.uint64)

    def __call__(self, numbers: NDArray[Any]) -> Series:
        # SplitMix64. numpy's generators cannot jump to many positions in one call.
        z = np.add.outer(self._keys, numbers.astype(np.uint64) * 0x9E3779B97F4A7C15)
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB
        return np.asarray((z >> 11) * 2.0**-53)


class Wobble:
    """Smooth signals of mean 0 and deviation 1, each a few unrelated waves around a frequency."""

    def __init__(self, rng: np.random.Generator, around_hz: list[float]) -> None:
        spread = 2 ** (np.linspace(-2, 1, WAVES) + rng.uniform(-0.3, 0.3, (len(around_hz), WAVES)))
        self._hz = (np.array(around_hz)[:, None] * spread)[..., None]
        self._phase = rng.random(self._hz.shape)

    def __call__(self, t_s: Series) -> NDArray[np.float32]:
        turns = self._hz * t_s + self._phase
        angle = (turns - np.floor(turns)).astype(np.float32) * np.float32(2 * np.pi)
        return np.asarray(np.sin(angle).sum(axis=1) * np.float32(np.sqrt(2 / WAVES)))
