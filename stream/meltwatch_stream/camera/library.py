"""harvesters and genicam, kept from changing the process around them."""

import os
import re
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# Importing harvesters replaces the warnings filter, and genicam's bindings warn as they load.
with warnings.catch_warnings(action="ignore"):
    from genicam import genapi, gentl
    from harvesters import core as harvesters
    from harvesters.util import pfnc

__all__ = ["DEVICE_ERRORS", "genapi", "gentl", "harvesters", "pfnc"]

DEVICE_ERRORS = (gentl.GenericException, genapi.GenericException, RuntimeError, UnicodeError)
"""What a camera or producer can raise. C++ errors arrive as RuntimeError, and some vendors'
strings are not UTF-8."""

STDOUT, STDERR = 1, 2


def reason(error: BaseException) -> str:
    """An error's text without genicam's source positions."""
    text = re.sub(r" : \w+ thrown.*|^GenTL exception: ", "", str(error), flags=re.S)
    return " ".join(text.split()).rstrip(".") or type(error).__name__


def optional(module: Any, name: str) -> Any:
    """A fact about a GenTL module, or None: producers may leave out nearly any of them."""
    try:
        return getattr(module, name)
    except DEVICE_ERRORS:
        return None


@contextmanager
def muted(descriptor: int) -> Iterator[None]:
    """Discard what native code prints: genicam lists the newer functions that a producer lacks."""
    saved = os.dup(descriptor)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), descriptor)
        yield
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)


@contextmanager
def own_sigint() -> Iterator[None]:
    """Opening a camera in the main thread makes harvesters install a handler that destroys it."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)
