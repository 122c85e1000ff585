"""The embedded broker: amqtt in a child process, on loopback."""

import asyncio
import logging
import signal
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from meltwatch_models.errors import MeltwatchError
from meltwatch_stream.ports import free_port

_START_S = 30


@contextmanager
def embedded_broker(preferred_port: int = 1883) -> Iterator[str]:
    """Run a broker and yield its URL. It ends with this process, however that ends."""
    command = [sys.executable, "-P", "-m", __name__, str(preferred_port)]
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
            yield f"mqtt://127.0.0.1:{answer}"
            child.stdin.close()
            child.wait(_START_S)
        finally:
            child.kill()


async def _serve(preferred_port: int) -> None:
    from amqtt.broker import Broker

    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    for port in (preferred_port or free_port(), free_port()):
        listeners = {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}}
        broker = Broker({"listeners": listeners, "plugins": plugins})
        try:
            await broker.start()
            break
        except Exception as error:  # most likely the port is taken
            failure = str(error)
    else:
        print(failure, flush=True)
        return
    print(port, flush=True)
    await asyncio.to_thread(sys.stdin.read)  # returns when the parent closes it, or dies
    # amqtt acknowledges a message before it passes it on, and its `shutdown` drops what waits.
    # Only these private queues show what does, so amqtt's minor version is pinned.
    for _ in range(500):
        await asyncio.sleep(0.02)
        if broker._broadcast_queue.empty() and all(task.done() for task in broker._tasks_queue):
            break
    await asyncio.sleep(0.1)


if __name__ == "__main__":
    import os

    # A signal to the whole group must leave the broker up while the monitor says goodbye.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    logging.disable()
    asyncio.new_event_loop().run_until_complete(_serve(int(sys.argv[1])))
    os._exit(0)
