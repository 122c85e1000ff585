import signal
import socket
import subprocess
import sys

from meltwatch_stream.ports import free_port
from tests.rig.waiting import until


class Broker:
    """A broker on loopback that can be killed, frozen and started again on its port."""

    def __init__(self, scheme="mqtt"):
        self.port = free_port()
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()

    def start(self):
        self._process = subprocess.Popen(
            self.command(),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        until(self._listens, what="the broker")

    def kill(self):
        self._process.kill()
        self._process.wait(10)
        self._process.stdin.close()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def command(self):
        """The embedded broker, which has no persistence, passwords or access list."""
        return [sys.executable, "-m", "meltwatch_stream.mqtt.embedded_server", str(self.port)]

    def _listens(self):
        assert self._process.poll() is None, "the broker refused its settings"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
