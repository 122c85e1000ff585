"""Work that other threads need done on the monitor's thread."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from meltwatch_models.errors import MeltwatchError
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.messages import Alarm, Reply

_WAIT_S = 30


class LoopTarget(NamedTuple):
    """The monitor, as requests see it."""

    call: Callable[[Callable[[], object]], None]
    switch: Callable[[Recipe], None]
    acknowledge: Callable[[Alarm, str, int], None]
    set_job: Callable[[str | None], None]
    reply: Callable[[Reply], None]


class LoopCalls:
    """Each caller waits for its change, so there are never more calls than threads."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Callable[[], object], Future[None]]] = deque()

    def call(self, change: Callable[[], object]) -> None:
        """Have `change` run between two batches; its `MeltwatchError` is raised here."""
        done: Future[None] = Future()
        self._waiting.append((change, done))
        try:
            done.result(_WAIT_S)
        except TimeoutError:
            done.cancel()
            raise MeltwatchError(f"the monitor did not respond in {_WAIT_S} s") from None

    def run(self) -> None:
        while self._waiting:
            change, done = self._waiting.popleft()
            if done.set_running_or_notify_cancel():
                try:
                    change()
                except MeltwatchError as error:
                    done.set_exception(error)
                else:
                    done.set_result(None)
