"""Output files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from meltwatch_models.errors import InputError


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a draft beside `path` that replaces it if the block succeeds.

    The draft is created on entry, so an unwritable place is refused before any long work.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another place") from error
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
