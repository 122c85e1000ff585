"""Broker URLs and topic names."""

from typing import NamedTuple, Self
from urllib.parse import urlsplit

LOCAL_BROKER = "mqtt://127.0.0.1:1883"
_PORTS = {"mqtt": 1883, "mqtts": 8883}


class BrokerAddress(NamedTuple):
    host: str
    port: int
    tls: bool

    @classmethod
    def parse(cls, url: str) -> Self:
        """Read `mqtt://HOST:PORT`, `mqtts://HOST:PORT` or a bare `HOST:PORT`."""
        if "@" in url:
            raise ValueError(
                "must hold no user name or password; set mqtt.username, and "
                "MELTWATCH_MQTT__PASSWORD or mqtt.password_file"
            )
        parts = urlsplit(url if "://" in url else f"mqtt://{url}")
        if parts.scheme not in _PORTS or not parts.hostname or parts.path.strip("/"):
            raise ValueError("must look like mqtt://HOST:PORT or mqtts://HOST:PORT")
        return cls(parts.hostname, parts.port or _PORTS[parts.scheme], parts.scheme == "mqtts")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"


def topic(prefix: str, cell: str, name: str) -> str:
    return f"{prefix}/{cell}/{name}"


def undotted(name: str) -> str:
    """A topic as RabbitMQ delivers it: a dot is its own separator, and comes back as a slash."""
    return name.replace(".", "/")
