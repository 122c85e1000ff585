"""Choosing a port to listen on."""

import socket
from collections.abc import Callable
from typing import TypeVar

_Listener = TypeVar("_Listener")


def free_port() -> int:
    """A loopback port on which nothing listens now."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def listen(bind: Callable[[int], _Listener], port: int | None, usual: int) -> _Listener:
    """Bind `port`; or, if that is None, the `usual` one, or any if it is taken.

    Looking first and binding later would fail when two cells start at the same moment.
    """
    if port is not None:
        return bind(port)
    try:
        return bind(usual)
    except OSError:
        return bind(0)
