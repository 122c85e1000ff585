"""Names for the arrays that the parts of training exchange."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Images: TypeAlias = NDArray[Any]
"""Grey pictures of one size, (n, height, width), in the camera's own units."""

Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Names: TypeAlias = NDArray[np.str_]
Reals: TypeAlias = NDArray[np.floating[Any]]

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with the current step, the work done and the work in all."""


def silent(step: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""
