import getpass

from tests.rig.broker import Broker
from tests.rig.programs import find, require

PROGRAM = find("mosquitto")


class Mosquitto(Broker):
    """A mosquitto with these lines of settings. Where it is not installed, the test is skipped."""

    def __init__(self, folder, *lines, scheme="mqtt"):
        require("mosquitto")
        super().__init__(scheme)
        self._config = folder / "mosquitto.conf"
        own = [
            f"user {getpass.getuser()}",
            "set_tcp_nodelay true",
            f"listener {self.port} 127.0.0.1",
        ]
        self._config.write_text("\n".join([*own, *(lines or ["allow_anonymous true"]), ""]))

    def command(self):
        return [PROGRAM, "-c", self._config]

    def stop(self):
        """Shut down cleanly, which saves sessions if the settings ask for persistence."""
        self._process.terminate()
        self._process.wait(10)
        self.kill()


def installed_broker(folder):
    """mosquitto where it is installed, else the embedded broker."""
    return Mosquitto(folder) if PROGRAM else Broker()
