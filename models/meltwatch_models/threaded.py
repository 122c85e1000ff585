"""Reading frames on several threads, since decoding takes most of the time and frees the GIL."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import cv2

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = min(cv2.getNumberOfCPUs(), 4)
"""Each holds a full frame, so there are few."""
CHUNK = 16


@contextmanager
def map_ahead(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Iterator[Result]]:
    """Yield the results in order, worked out at most two chunks a thread ahead of their use.

    The error of the earliest item that fails is raised. No thread outlives the block.
    """

    def results() -> Iterator[Result]:
        ahead: deque[Future[list[Result]]] = deque()
        for start in range(0, len(items), CHUNK):
            ahead.append(pool.submit(list, map(work, items[start : start + CHUNK])))
            if len(ahead) > 2 * THREADS:
                yield from ahead.popleft().result()
        while ahead:
            yield from ahead.popleft().result()

    pool = ThreadPoolExecutor(THREADS, "meltwatch-read")
    try:
        yield results()
    finally:
        pool.shutdown(cancel_futures=True)
