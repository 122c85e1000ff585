"""The programs that some tests need, and the Debian package of each."""

import os
import shutil
from pathlib import Path

import pytest

PACKAGES = {
    "cc": "gcc libc6-dev",
    "chromium": "chromium",
    "mosquitto": "mosquitto",
    "mosquitto_passwd": "mosquitto",
    "mosquitto_pub": "mosquitto-clients",
    "mosquitto_sub": "mosquitto-clients",
    "openssl": "openssl",
    "prometheus": "prometheus",
    "promtool": "prometheus",
    "systemd-analyze": "systemd",
}


def find(program):
    """Also beside the PATH: a broker is installed in sbin, which a user's PATH may lack."""
    folders = [*os.get_exec_path(), *(Path(each).parent / "sbin" for each in os.get_exec_path())]
    return shutil.which(program, path=os.pathsep.join(map(str, folders)))


def _wanted(programs):
    packages = sorted({PACKAGES[each] for each in programs if find(each) is None})
    return packages and f"install {' '.join(packages)}"


def require(*programs):
    """Skip the running test unless these are installed."""
    if reason := _wanted(programs):
        pytest.skip(reason)


def needs(*programs):
    """The same as a mark."""
    reason = _wanted(programs)
    return pytest.mark.skipif(bool(reason), reason=reason or "")
