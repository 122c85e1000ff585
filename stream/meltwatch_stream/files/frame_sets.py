"""Writing frames as an ordinary data set: images, a `labels.csv` and a `capture.json`."""

import csv
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import cv2
import numpy as np
from filelock import FileLock

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Frame
from meltwatch_models.info import CAPTURE_FILE, Capture
from meltwatch_stream.files.spreadsheet import as_text

LABELS_FILE = "labels.csv"


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield a draft that becomes the new folder `path` if the block succeeds."""
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} is already there; name a new or empty folder")
    path = path.resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(path.parent)
        holder = tempfile.TemporaryDirectory(".part", f".{path.name}.", path.parent)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another place") from error
    with holder, FileLock(Path(holder.name, "lock")):
        draft = Path(holder.name, "draft")  # unlike its holder, it has the usual permissions
        draft.mkdir()
        yield draft
        if path.exists():
            path.rmdir()
        draft.rename(path)


def _remove_abandoned(place: Path) -> None:
    """Remove the drafts of killed commands. One that is at work holds its lock."""
    for draft in list(place.glob(".*.part/draft")):
        with suppress(OSError):  # a lock's Timeout is one
            with FileLock(draft.with_name("lock"), timeout=0):
                shutil.rmtree(draft)
            shutil.rmtree(draft.parent)


def write_frame(folder: Path, name: str, frame: Frame) -> str:
    """Store a frame without loss, and return its path within `folder`."""
    suffix = ".tif" if frame.dtype == np.float32 else ".png"
    path = folder / f"{name}{suffix}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(suffix, frame)[1].tobytes())
    return f"{name}{suffix}"


def write_listing(folder: Path, rows: Iterable[Mapping[str, object]], capture: Capture) -> int:
    """Write the labels, whose columns are the rows' keys; return how many there were."""
    (folder / CAPTURE_FILE).write_text(capture.model_dump_json(indent=2), "utf-8")
    with (folder / LABELS_FILE).open("w", newline="", encoding="utf-8-sig") as file:
        return write_rows(file, rows)


def write_rows(file: TextIO, rows: Iterable[Mapping[str, object]]) -> int:
    """Write a CSV table whose texts stay text, and return its number of rows."""
    writer, count = csv.writer(file), 0
    for count, row in enumerate(rows, 1):
        if count == 1:
            writer.writerow(row)
        writer.writerow(as_text(c) if isinstance(c, str) else c for c in row.values())
    return count
