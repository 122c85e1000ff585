"""Stored blobs: zstd with a checksum, so that damage is an error and never another value."""

import threading

import zstandard

from meltwatch_models.errors import InputError

_own = threading.local()  # making a compressor takes longer than compressing a small frame


class DamagedError(InputError):
    """A stored frame or segment of verdicts is not what was written."""


def compress(content: bytes) -> bytes:
    if not hasattr(_own, "compressor"):
        _own.compressor = zstandard.ZstdCompressor(1, write_checksum=True)
    packed: bytes = _own.compressor.compress(content)
    return packed


def decompress(blob: bytes, what: str) -> bytes:
    try:
        return zstandard.decompress(blob)
    except (zstandard.ZstdError, MemoryError, OverflowError, TypeError) as error:
        raise DamagedError(
            f"{what} are damaged ({error}); check the disk, and use the job's archive if it has one"
        ) from error
