"""Work that other threads need done on the monitor's thread."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from meltwatch_models.errors import MeltwatchError

_WAIT_S = 30


class Errands:
    """Each caller waits for its errand, so there are never more errands than threads."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Callable[[], object], Future[None]]] = deque()

    def call(self, errand: Callable[[], object]) -> None:
        """Have `errand` run between two batches; its `MeltwatchError` is raised here."""
        done: Future[None] = Future()
        self._waiting.append((errand, done))
        try:
            done.result(_WAIT_S)
        except TimeoutError:
            done.cancel()
            raise MeltwatchError(f"the monitor did not respond in {_WAIT_S} s") from None

    def run(self) -> None:
        while self._waiting:
            errand, done = self._waiting.popleft()
            if done.set_running_or_notify_cancel():
                try:
                    errand()
                except MeltwatchError as error:
                    done.set_exception(error)
                else:
                    done.set_result(None)
