"""Choosing a port to listen on."""

import socket


def free_port(preferred: int = 0, host: str = "127.0.0.1") -> int:
    """`preferred` if nothing listens there, else any free port."""
    try:
        probe = socket.create_server((host, preferred))
    except OSError:
        probe = socket.create_server((host, 0))
    with probe:
        return int(probe.getsockname()[1])
