"""The embedded broker's process. It prints its port, and serves until its input is closed."""

import asyncio
import logging
import os
import signal
import sys

from amqtt.broker import Broker

MAX_UNSENT_BYTES = 8 * 2**20
"""A subscriber that is further behind, by about 25,000 `frame` messages, is disconnected."""

_LOOK_S = 0.1
_SETTINGS = {
    # The listener is our own: amqtt's sets SO_REUSEADDR, with which Windows shares a busy port.
    "listeners": {"default": {"type": "external"}},
    "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
}


async def _serve(ports: list[int]) -> None:
    broker = Broker(_SETTINGS)
    await broker.start()
    clients: set[asyncio.WriteTransport] = set()

    async def attend(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # amqtt keeps a task for each message that it cannot write, and every later task too.
        # So writes never wait, and a backlog is plain bytes that can be counted.
        writer.transport.set_write_buffer_limits(sys.maxsize)
        clients.add(writer.transport)
        try:
            await broker.stream_connected(reader, writer, "default")
        finally:
            clients.remove(writer.transport)
            writer.transport.abort()

    for port in ports:
        try:
            server = await asyncio.start_server(attend, "127.0.0.1", port)
            break
        except OSError as error:
            failure = str(error)
    else:
        print(failure, flush=True)
        return
    print(server.sockets[0].getsockname()[1], flush=True)
    orphaned = asyncio.create_task(asyncio.to_thread(sys.stdin.read))
    while not orphaned.done():
        await asyncio.wait([orphaned], timeout=_LOOK_S)
        for client in clients:
            if client.get_write_buffer_size() > MAX_UNSENT_BYTES:
                client.abort()
    # amqtt acknowledges a message before it passes it on, and its `shutdown` drops what waits.
    # Only these private queues show what does, so amqtt's minor version is pinned.
    for _ in range(500):
        await asyncio.sleep(0.02)
        written = broker._broadcast_queue.empty() and all(t.done() for t in broker._tasks_queue)
        if written and not any(client.get_write_buffer_size() for client in clients):
            break
    await asyncio.sleep(0.1)


if __name__ == "__main__":
    # A signal to the whole group must leave the broker up while the monitor says goodbye.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    logging.disable()
    asyncio.new_event_loop().run_until_complete(_serve([int(port) for port in sys.argv[1:]]))
    os._exit(0)
