"""A folder's `SHA256SUMS`, which `sha256sum -c` reads too."""

import hashlib
import os
from pathlib import Path

from meltwatch_models.errors import InputError

SUMS = "SHA256SUMS"


def write_sums(folder: Path) -> None:
    """List every file in and below `folder`, each flushed to the disk first."""
    lines = []
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        _flush(path)
        lines.append(f"{_digest(path)}  {path.relative_to(folder).as_posix()}\n")
    (folder / SUMS).write_text("".join(lines), "utf-8", newline="\n")
    _flush(folder / SUMS)


def verify_sums(folder: Path, required: str) -> list[Path]:
    """Check every listed file, of which `required` must be one, and return them."""
    if not (folder / SUMS).is_file():
        raise InputError(f"{folder} has no {SUMS}; name a folder that `jobs archive` wrote")
    lines = (folder / SUMS).read_text("utf-8", "replace").splitlines()
    expected = {
        name: digest for digest, _, name in (line.partition("  ") for line in lines if line)
    }
    for name in dict.fromkeys([required, *expected]):
        path = folder / name
        if not (path.is_file() and _digest(path) == expected.get(name)):
            problem = "does not match its checksum" if path.is_file() else "is missing"
            raise InputError(f"{path} {problem}, so the archive is damaged; use another copy")
    return [folder / name for name in expected]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
