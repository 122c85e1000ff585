"""Which recordings there are, what each is called, and the parts in which it is judged."""

import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple, Self

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Frame, Size
from meltwatch_models.info import Capture
from meltwatch_stream.camera.settings import Region
from meltwatch_stream.sources.folders import digest_of, find_recordings, open_recording
from meltwatch_stream.sources.frame_tables import GENERIC_NAMES
from meltwatch_stream.sources.replay import cropped
from meltwatch_stream.sources.stored import FileReader
from meltwatch_stream.sources.timeline import Timeline
from meltwatch_stream.store.jobs import MAX_NAME
from meltwatch_stream.store.recordings import KnownRecording

PART_FRAMES, PART_BYTES = 20_000, 4 * 2**30
"""A longer recording is divided, so that its parts can be shared out and kept as they finish."""
_LEAST_PART_S, _MOST_PART_FRAMES, _LEAD_IN_SHARE = 80, 200_000, 0.125
_FIRST_TRIED = 20


@dataclass(frozen=True)
class Found:
    path: Path
    shown: str
    """As the user named it, or as it was found below that."""
    name: str


def find(place: Path) -> list[Found]:
    paths, whole = find_recordings(place), Path(os.path.abspath(place))  # noqa: PTH100
    found = []
    for path in paths:
        parts = [*whole.parts, *path.relative_to(place).parts]
        first = len(whole.parts) - (1 if len(paths) == 1 or path == place else 0)
        if path.is_file():
            parts[-1] = path.stem
        if parts[-1].lower() in GENERIC_NAMES and len(parts) > 2:
            parts.pop()
        name = "/".join(parts[min(first, len(parts) - 1) :])[-MAX_NAME + 10 :].strip()
        shown = (place if len(paths) == 1 else path).as_posix()
        found.append(Found(path, storable(shown), storable(name) or "frames"))
    return found


def storable(text: str) -> str:
    """A file's name need not be valid text, but what is stored and shown must be."""
    return text.encode(errors="replace").decode()


def free_name(name: str, taken: set[str]) -> str:
    names = (name if number == 1 else f"{name} ({number})" for number in count(1))
    return next(each for each in names if each not in taken)


@dataclass(frozen=True)
class Opened:
    """A recording that can be read. It holds no file open."""

    found: Found
    reader: FileReader
    timeline: Timeline
    digest: str
    region: Region | None
    size: Size
    frame_bytes: int

    @classmethod
    def of(cls, found: Found, fps: float | None, region: Region | None) -> Self:
        with closing(open_recording(found.path)) as reader:
            frame = cropped(_first_readable(reader), region)
        timeline, digest = Timeline.of(reader, fps), digest_of(reader)
        return cls(found, reader, timeline, digest, region, Size(*frame.shape), frame.nbytes)

    @property
    def capture(self) -> Capture:
        return (self.reader.capture or Capture()).model_copy(update={"fps": self.timeline.fps})

    @property
    def new_run(self) -> str:
        started = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(self.timeline.span_us[0] / 1e6))
        return f"{started}-{self.digest[:6]}"

    def basis(self, *others: object) -> str:
        """A digest of what bears on the verdicts, beside the frames. A copy's new date does not."""
        digest = hashlib.sha256(repr((self.digest, self.capture, *others)).encode())
        digest.update((self.timeline.t_us - self.timeline.t_us[0]).data)
        for name, values in self.timeline.columns.items():
            digest.update(name.encode() + values.tobytes())
        return digest.hexdigest()[:16]

    def parts(self) -> Iterator[tuple[int, int, int]]:
        """Each part's lead-in, first frame and end."""
        least = min(_LEAST_PART_S * (self.timeline.fps or 0), _MOST_PART_FRAMES)
        most = max(min(PART_FRAMES, PART_BYTES // self.frame_bytes), int(least), 1)
        length = self.reader.length
        number = -(-length // most)
        lead_in = int(_LEAD_IN_SHARE * min(most, least or most))
        for part in range(number):
            first = part * length // number
            yield max(0, first - lead_in), first, (part + 1) * length // number

    def spread(self, most: int) -> Sequence[int]:
        """Up to `most` frames, evenly spaced."""
        return range(0, self.reader.length, -(-self.reader.length // most))


class Planned(NamedTuple):
    """A recording that is to be judged, with its place in the data folder."""

    opened: Opened
    known: KnownRecording
    basis: str


def _first_readable(reader: FileReader) -> Frame:
    errors = []
    for index in range(min(reader.length, _FIRST_TRIED)):
        try:
            return reader.frame(index)
        except InputError as error:
            errors.append(error)
    raise errors[0]
