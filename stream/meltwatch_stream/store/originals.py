"""The frames that a model was first trained on, kept in the data folder for retraining.

A model file holds no paths. So training writes a list of its frames beside the file, and the
data folder copies what that names.
"""

import logging
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from meltwatch_models.errors import InputError
from meltwatch_models.frames import files_of
from meltwatch_models.info import Capture
from meltwatch_models.output import whole_file
from meltwatch_stream.files.frame_sets import whole_folder, write_listing
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.frames import RESERVE_BYTES

MAX_UNASKED_BYTES = 2 * 10**9
"""A larger set would hold up a monitor's first start for too long."""

log = logging.getLogger("meltwatch")


class Listed(NamedTuple):
    file: str
    label: str
    group: str


class FrameList(msgspec.Struct, frozen=True):
    model: str
    capture: dict[str, Any]
    frames: list[Listed]


def place(folder: DataFolder, model: str) -> Path:
    """Where a model's original set lies, as an ordinary data set, if the folder has it."""
    return folder.path / "originals" / model


def how_to_supply(model: str) -> str:
    return (
        f"supply the frames that model {model} was trained on with "
        "`meltwatch retrain --original DATA`, or do without them with --without-original"
    )


def write_list(model_file: Path, frames: FrameList) -> None:
    with whole_file(_list_beside(model_file)) as draft:
        draft.write_bytes(msgspec.json.encode(frames))


def take_in(folder: DataFolder, model: str, model_file: Path) -> None:
    """Copy a model's original set, unless it is there. A failure costs only a warning."""
    if place(folder, model).exists() or model_file.resolve().is_relative_to(folder.path.resolve()):
        return
    try:
        _copy(folder, model, _list_beside(model_file))
    except (OSError, ValueError, msgspec.DecodeError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
        log.warning(
            "the data folder has no original training set (%s); to retrain, %s",
            cause,
            how_to_supply(model),
        )


def _list_beside(model_file: Path) -> Path:
    return model_file.with_suffix(".training-set.json")


def _copy(folder: DataFolder, model: str, listing: Path) -> None:
    listed = msgspec.json.decode(listing.read_bytes(), type=FrameList)
    if listed.model != model:
        raise InputError(f"{listing} is of another model")
    size = sum(file.stat().st_size for each in listed.frames for file in files_of(Path(each.file)))
    if size > min(MAX_UNASKED_BYTES, shutil.disk_usage(folder.path).free - RESERVE_BYTES):
        raise InputError(f"at {size / 1e9:.1f} GB it is too large to copy unasked")

    def copies(draft: Path) -> Iterator[dict[str, str]]:
        for number, each in enumerate(listed.frames):
            name = f"{number:07d}{Path(each.file).suffix}"
            for file in files_of(Path(each.file)):
                shutil.copyfile(file, (draft / name).with_suffix(file.suffix))
            yield {"file": name, "label": each.label, "group": each.group}

    with whole_folder(place(folder, model)) as draft:
        write_listing(draft, copies(draft), Capture.model_validate(listed.capture))
