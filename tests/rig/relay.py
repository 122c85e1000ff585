"""Stands between clients and a real broker, to imitate what other brokers do to packets."""

import socket
import threading
from contextlib import suppress

PUBLISH, SUBACK = 3, 9


class Relay:
    """`inward(kind, body)` and `outward(kind, body)` give a body of the same length, or None."""

    def __init__(self, broker, inward=lambda kind, body: body, outward=lambda kind, body: body):
        self._broker, self._inward, self._outward = broker, inward, outward
        self._server = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._server]
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"
        self._threads = []
        self._start(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for each in self._sockets:
            _shut(each)
        for thread in self._threads:
            thread.join(10)
        for each in self._sockets:
            each.close()

    def _start(self, work, *arguments):
        self._threads.append(threading.Thread(target=work, args=arguments, daemon=True))
        self._threads[-1].start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._server.accept()[0]
                broker = socket.create_connection(("127.0.0.1", self._broker.port))
                self._sockets += client, broker
                self._start(_pass_on, client, broker, self._inward)
                self._start(_pass_on, broker, client, self._outward)


def _shut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _pass_on(source, target, change):
    with suppress(OSError, IndexError), source.makefile("rb") as stream:
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            head = stream.read(2)
            while head[-1] & 0x80:
                head += bytes([stream.read(1)[0]])
            length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(head[1:]))
            if (body := change(head[0] >> 4, stream.read(length))) is not None:
                target.sendall(head + body)
    _shut(target)
