"""Reading frames on several threads, since decoding takes most of the time and frees the GIL."""

import time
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
_WORTH_A_THREAD_S = 250e-6
"""Quicker work, such as reading raw pixels, is mostly Python, which threads only slow down."""


@contextmanager
def map_ahead(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Iterator[Result]]:
    """Yield the results in order, worked out at most two chunks a thread ahead of their use.

    The error of the earliest item that fails is raised. No thread outlives the block.
    """

    def results() -> Iterator[Result]:
        quickest_s = float("inf")
        for item in items[:CHUNK]:
            started_s, result = time.perf_counter(), work(item)
            quickest_s = min(quickest_s, time.perf_counter() - started_s)
            yield result
        yield from map(work, items[CHUNK:]) if quickest_s < _WORTH_A_THREAD_S else on_threads()

    def on_threads() -> Iterator[Result]:
        ahead: deque[Future[list[Result]]] = deque()
        for start in range(CHUNK, len(items), CHUNK):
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
