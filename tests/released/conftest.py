import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def format_1(tmp_path, monkeypatch):
    """Work in a fresh copy of what release 0.1.0 wrote; `write_format_1.py` says what is there."""
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as frozen:
        frozen.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path
