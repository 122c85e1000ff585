"""The embedded broker: amqtt in a child process on loopback, started again if it ends."""

import logging
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from meltwatch_models.errors import MeltwatchError

_START_S = 30
_LOOK_S = 0.25
_RETRY_S = 2.0
log = logging.getLogger("meltwatch")


@contextmanager
def embedded_broker(preferred_port: int = 1883) -> Iterator[str]:
    """Run a broker and yield its URL. It ends with this process, however that ends."""
    ending = threading.Event()
    with ExitStack() as running:
        child, port = running.enter_context(_broker_process(preferred_port, 0))
        restarts = threading.Thread(
            target=_restart_when_ended,
            args=(child, port, running, ending),
            name="meltwatch-broker",
            daemon=True,
        )
        restarts.start()
        try:
            yield f"mqtt://127.0.0.1:{port}"
        finally:
            ending.set()
            restarts.join(2 * _START_S)


def _restart_when_ended(
    child: "subprocess.Popen[bytes]", port: int, running: ExitStack, ending: threading.Event
) -> None:
    """Keep a broker in `running`, on the port that its clients know."""
    told = None
    while not ending.wait(_LOOK_S):
        if child.poll() is None:
            continue
        if told is None:
            log.warning("the embedded broker ended (status %d); starting it again", child.poll())
        running.close()
        try:
            child, _ = running.enter_context(_broker_process(port))
            told = None
        except (MeltwatchError, OSError) as error:
            if told != str(error):
                log.warning("%s", told := str(error))
            ending.wait(_RETRY_S)


@contextmanager
def _broker_process(*ports: int) -> Iterator[tuple["subprocess.Popen[bytes]", int]]:
    """A broker on the first of `ports` that is free; 0 is any."""
    command = [sys.executable, "-P", "-m", f"{__package__}.embedded_server", *map(str, ports)]
    with (
        ThreadPoolExecutor(1) as reader,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child,
    ):
        assert child.stdin and child.stdout  # noqa: PT018
        try:
            try:
                answer = reader.submit(child.stdout.readline).result(_START_S).decode().strip()
            except TimeoutError:
                answer = f"no answer in {_START_S} s"
            if not answer.isdecimal():
                raise MeltwatchError(
                    f"the embedded broker did not start ({answer}); name one with --broker"
                )
            yield child, int(answer)
            child.stdin.close()
            child.wait(_START_S)
        finally:
            child.kill()
