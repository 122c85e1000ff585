"""A model file's checksum: the SHA-256 of the file with zeros in the checksum's place."""

import hashlib
from collections.abc import Mapping

from meltwatch_models.errors import InputError

CHECKSUM_KEY, BLANK = "sha256", "0" * 64


def fill_checksum(content: bytes) -> bytes:
    """Metadata follows the graph in the file, so the last blank is the checksum's."""
    before, _, after = content.rpartition(BLANK.encode())
    return before + hashlib.sha256(content).hexdigest().encode() + after


def verify_checksum(content: bytes, metadata: Mapping[str, str], name: str) -> None:
    """Files of release 0.1.0 have none."""
    if (stated := metadata.get(CHECKSUM_KEY)) is None:
        return
    if hashlib.sha256(content.replace(stated.encode(), BLANK.encode())).hexdigest() != stated:
        raise InputError(f"{name} is damaged or was edited: its checksum is wrong; copy it again")
