"""Who may use the console: the password, sessions, and the host names that it answers to."""

import ipaddress
import secrets
import socket
import threading
import time
from collections import OrderedDict
from typing import Any
from urllib.parse import urlsplit

from meltwatch_models.errors import InputError
from meltwatch_stream.settings.schema import ConsoleSettings
from meltwatch_stream.store.log import Actor

MIN_PASSWORD = 8
SESSION_S = 12 * 3600
"""A session ends after this long without a request."""

_MOST_REMEMBERED = 1000
_TRIES, _LOCKED_S = 5, 30


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Access:
    """Refuses to exist for an address beyond loopback without a password."""

    def __init__(self, settings: ConsoleSettings) -> None:
        self._password = _read_password(settings)
        if self._password is None and (settings.names or not is_loopback(settings.host)):
            raise InputError(
                f"on {', '.join((settings.host, *settings.names))} other machines can reach the "
                "console, so it needs a login; set MELTWATCH_CONSOLE__PASSWORD or "
                "console.password_file"
            )
        own = socket.gethostname()
        self._names = {
            name.lower() for name in (*settings.names, settings.host, own, f"{own}.local")
        }
        self._lock = threading.Lock()
        self._sessions: OrderedDict[str, tuple[str, float]] = OrderedDict()
        self._failures: OrderedDict[str, tuple[int, float]] = OrderedDict()

    @property
    def needs_login(self) -> bool:
        return self._password is not None

    def answers_to(self, host_header: str) -> bool:
        """Another site can point its own name at this machine, but cannot take one of these.

        Any port is fine, since a container or a tunnel changes it.
        """
        try:
            host = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        if is_loopback(host):
            return True
        return self.needs_login and (host in self._names or _is_address(host))

    def sign_in(self, name: str, password: str, client: str) -> str:
        """Start a session, and return its token."""
        name = " ".join(name.split())
        if not name or not name.isprintable():
            raise InputError("give your name, which the log records with what you change")
        with self._lock:
            failures, failed_s = self._failures.get(client, (0, 0.0))
            if failures >= _TRIES and time.monotonic() - failed_s < _LOCKED_S:
                raise InputError(f"too many wrong passwords; wait {_LOCKED_S} s")
            if self._password and not secrets.compare_digest(password.encode(), self._password):
                _remember(self._failures, client, (failures + 1, time.monotonic()))
                raise InputError("that is not the console's password")
            self._failures.pop(client, None)
            token = secrets.token_urlsafe(32)
            _remember(self._sessions, token, (name, time.monotonic()))
        return token

    def sign_out(self, token: str) -> None:
        with self._lock:
            self._sessions.pop(token, None)

    def who(self, token: str) -> str | None:
        """The name behind a session. Else None if a login is needed, or the local user.

        Without a password, one whose session has ended is "": they may look, but not act.
        """
        with self._lock:
            name, seen_s = self._sessions.get(token, (None, 0.0))
            if name is not None and time.monotonic() - seen_s < SESSION_S:
                _remember(self._sessions, token, (name, time.monotonic()))
                return name
        if self.needs_login:
            return None
        return "" if token else Actor.local().who


def _remember(memory: OrderedDict[str, Any], key: str, value: object) -> None:
    memory[key] = value
    memory.move_to_end(key)
    if len(memory) > _MOST_REMEMBERED:
        memory.popitem(last=False)


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _read_password(settings: ConsoleSettings) -> bytes | None:
    if settings.password is not None:
        password = settings.password.get_secret_value()
    elif settings.password_file is not None:
        try:
            password = settings.password_file.read_text("utf-8-sig").strip("\r\n")
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(
                f"cannot use console.password_file ({settings.password_file}): {error}"
            ) from error
    else:
        return None
    if len(password) < MIN_PASSWORD:
        raise InputError(f"the console's password needs at least {MIN_PASSWORD} characters")
    return password.encode()
