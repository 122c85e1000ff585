import socket

import pytest

from meltwatch_stream.outputs.metrics import _Handler, _Server


@pytest.mark.parametrize(("platform", "reuses"), [("win32", False), ("linux", True)])
def test_the_port_is_not_offered_for_sharing_on_windows(monkeypatch, platform, reuses):
    """There, two sockets with SO_REUSEADDR listen on one port. Elsewhere it eases a restart."""
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", platform)
        server = _Server(("127.0.0.1", 0), _Handler)
    with server:
        assert bool(server.socket.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR)) == reuses
