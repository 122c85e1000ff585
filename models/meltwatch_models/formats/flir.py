"""The temperatures in FLIR's radiometric JPEG files."""

import io
import re
from pathlib import Path

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_models.formats.pages import Picture

_SEGMENT = re.compile(rb"\xff\xe1..FLIR\x00", re.DOTALL)
_HEADER_BYTES = 2**18


def is_radiometric(jpeg: bytes) -> bool:
    return _SEGMENT.search(jpeg, 0, _HEADER_BYTES) is not None


def temperatures_in_jpeg(path: Path, jpeg: bytes) -> Picture:
    try:
        import flyr
    except ImportError as error:
        raise InputError(
            f"{path} is a FLIR radiometric JPEG, whose colours are no temperatures; "
            "`pip install meltwatch[flir]` reads the true ones, or export them as CSV"
        ) from error
    return np.asarray(flyr.unpack(io.BytesIO(jpeg)).celsius, np.float32)
