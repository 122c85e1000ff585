"""Finding the recordings in a folder, and knowing each again by its content."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from natsort import natsorted, ns

from meltwatch_models.errors import InputError
from meltwatch_models.frames import (
    FrameFile,
    count_frames,
    files_of,
    frame_files,
    is_video,
    list_files,
    read_image,
)
from meltwatch_stream.sources.stored import FileReader
from meltwatch_stream.store.folder import DATABASE

_FEWEST_PICTURES = 5
"""Fewer pictures beside other recordings are snapshots or thumbnails."""
_BLOCKS, _BLOCK_BYTES = 256, 16 * 2**10


def find_recordings(place: Path) -> list[Path]:
    """Each video and stack in and below `place`, and each folder of single frames."""
    if not place.exists():
        raise InputError(f"{place} does not exist; name a video, a stack or a folder")
    if (place / DATABASE).exists():
        raise InputError(
            f"{place} is a data folder, whose frames were judged already; see them with "
            "`meltwatch console`, or judge them anew with `meltwatch run --source`"
        )
    if not place.is_dir():
        return [place]
    files = list_files(place)
    data_folders = {each.parent for each in files if each.name == DATABASE}
    found, doubtful = [], []
    for folder, own in groupby(files, lambda each: each.parent):
        if not data_folders.isdisjoint((folder, *folder.parents)):
            continue
        stacks, singles = _sort_out(frame_files(own, with_videos=True))
        found += stacks
        if len(singles) >= _FEWEST_PICTURES and _is_frame(singles[0], singles[-1]):
            found.append(folder)
        else:
            damaged = [each for each in singles if _is_damaged_stack(each)]
            found += damaged
            if len(singles) > len(damaged) and _is_frame(singles[0], singles[-1]):
                doubtful.append(folder)
    if not (found := natsorted(found or doubtful, alg=ns.PATH)):
        raise InputError(f"{place} holds no videos, stacks or folders of frames; check the path")
    return found


def open_recording(path: Path) -> FileReader:
    """A file, or the single frames that lie directly in a folder."""
    if not path.is_dir():
        return FileReader(path)
    own = (each for each in path.iterdir() if each.name[0] != "." and not is_video(each))
    if not (singles := _sort_out(frame_files(own))[1]):
        raise InputError(f"{path} holds no frames; check the path")
    return FileReader(path, singles)


def digest_of(reader: FileReader) -> str:
    """A name for a recording that survives copying and renaming. It reads 4 MB at most."""
    files = [part for each in reader.files for part in files_of(each)]
    sizes = [each.stat().st_size for each in files]
    digest = hashlib.sha256(repr(sizes).encode())
    for path, offsets in _blocks(files, sizes):
        with path.open("rb") as file:
            for offset in offsets:
                file.seek(offset)
                digest.update(file.read(_BLOCK_BYTES))
    return digest.hexdigest()[:16]


def _blocks(files: Sequence[Path], sizes: Sequence[int]) -> Iterator[tuple[Path, range]]:
    each = max(1, _BLOCKS // len(files))
    for number in range(0, len(files), 1 + len(files) // _BLOCKS):
        step = max(_BLOCK_BYTES, sizes[number] // each)
        yield files[number], range(max(0, step // 2 - _BLOCK_BYTES), sizes[number], step)


def _sort_out(files: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The files that are recordings by themselves, and those of one frame."""
    stacks, singles = list[Path](), list[Path]()
    for path in files:
        (stacks if is_video(path) or count_frames(path) > 1 else singles).append(path)
    return stacks, singles


def _is_damaged_stack(path: Path) -> bool:
    """It counts as one frame, but must be reported, not passed over as a snapshot."""
    with suppress(InputError):
        FrameFile(path).close()
        return False
    return True


def _is_frame(*paths: Path) -> bool:
    """Text files are more often notes and tables."""
    for path in paths:
        with suppress(InputError):
            return path.suffix.lower() not in (".csv", ".txt") or read_image(path).size > 0
    return False
