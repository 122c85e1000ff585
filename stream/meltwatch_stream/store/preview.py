"""The newest frame, passed from the monitor to the console through the data folder."""

import time
from contextlib import suppress
from typing import NamedTuple

import msgspec

from meltwatch_models.frames import Frame
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.store.compression import DamagedError
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.frames import Packed

_WANTED_S = 3.0


class Preview(NamedTuple):
    message: FrameMessage
    frame: Frame


def is_wanted(folder: DataFolder) -> bool:
    """Whether anyone has looked lately; if not, the monitor spares itself and the disk."""
    with suppress(OSError):
        return abs(time.time() - (folder.path / "preview.wanted").stat().st_mtime) < _WANTED_S
    return False


def write(folder: DataFolder, message: FrameMessage, frame: Frame) -> None:
    draft = folder.path / "preview.part"
    with suppress(OSError):  # Windows refuses while it is being read; the next one will do
        draft.write_bytes(msgspec.msgpack.encode((message, Packed.of(frame))))
        draft.replace(folder.path / "preview")


def read(folder: DataFolder) -> Preview | None:
    """The last frame written, however old, which also asks the monitor for more."""
    with suppress(OSError, msgspec.DecodeError, DamagedError):
        (folder.path / "preview.wanted").touch()
        content = (folder.path / "preview").read_bytes()
        message, packed = msgspec.msgpack.decode(content, type=tuple[FrameMessage, Packed])
        return Preview(message, packed.unpack())
    return None
