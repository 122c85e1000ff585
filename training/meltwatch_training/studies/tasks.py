"""One task of a study, as any process or machine runs it."""

import threading
from collections.abc import Callable, Generator
from typing import Any, TypeAlias

from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

Arrays: TypeAlias = dict[str, NDArray[Any]]
Fit: TypeAlias = Callable[[Any, Any], Arrays]
"""Called with what all tasks share, and one task."""
Results: TypeAlias = Generator[tuple[str, Arrays], None, None]

RESUME = "finished fits are kept, so run the same command again to resume"
_ONE_AT_A_TIME = threading.Lock()


def run_task(fit: Fit, shared: object, key: str, task: object) -> tuple[str, Arrays]:
    """One thread sums alike everywhere, and torch's seed belongs to the whole process."""
    with _ONE_AT_A_TIME, threadpool_limits(1):
        return key, fit(shared, task)
