import getpass
import os
import shutil
import signal
import socket
import subprocess

from meltwatch_stream.ports import free_port
from tests.rig.waiting import until

PROGRAM = shutil.which("mosquitto", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))


class Mosquitto:
    """A mosquitto on loopback that can be killed, frozen and started again on its port."""

    def __init__(self, folder, *lines, scheme="mqtt"):
        self.port = free_port()
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        self._config, self._process = folder / "mosquitto.conf", None
        own = [
            f"user {getpass.getuser()}",
            "set_tcp_nodelay true",
            f"listener {self.port} 127.0.0.1",
        ]
        self._config.write_text("\n".join([*own, *(lines or ["allow_anonymous true"]), ""]))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()

    def start(self):
        self._process = subprocess.Popen([PROGRAM, "-c", self._config], stderr=subprocess.DEVNULL)
        until(self._listens, what="mosquitto")

    def stop(self):
        """Shut down cleanly, which saves sessions if the settings ask for persistence."""
        self._process.terminate()
        self._process.wait(10)

    def kill(self):
        self._process.kill()
        self._process.wait(10)

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def _listens(self):
        assert self._process.poll() is None, "mosquitto refused its settings"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
