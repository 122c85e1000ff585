"""Photron's high-speed recordings: a `.cihx` description beside the pixels in a `.mraw` file."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_models.formats.arrays import RawStack
from meltwatch_models.formats.pages import Pages, Picture

_MAX_DESCRIPTION_BYTES = 10**7


def pixel_file(description: Path) -> Path:
    return description.with_suffix(".MRAW" if description.suffix.isupper() else ".mraw")


class PhotronStack(Pages):
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            content = file.read(_MAX_DESCRIPTION_BYTES)
        if b"</cih>" not in content:
            raise ValueError("it is no Photron description")
        xml = content[content.index(b"<cih>") : content.index(b"</cih>")] + b"</cih>"
        root = ElementTree.fromstring(xml.decode("utf-8", "replace"))

        def number(place: str) -> int:
            return int(root.findtext(place, "0"))

        self._bits = number("imageDataInfo/colorInfo/bit")
        if self._bits not in (8, 12, 16) or not pixel_file(path).is_file():
            raise InputError(
                f"{path} describes a Photron recording, but no grey {pixel_file(path).name} lies "
                "beside it; name the video or the folder of frames that it describes, or export "
                "16-bit TIFF from Photron FASTCAM Viewer"
            )
        height, width = (number(f"imageDataInfo/resolution/{side}") for side in ("height", "width"))
        self.length, self._shape = number("frameInfo/totalFrame"), (height, width)
        self.fps = number("recordInfo/recordRate") / max(1, number("frameInfo/skipFrame")) or None
        is_high = root.findtext("imageDataInfo/effectiveBit/side") == "Higher"
        self._shift = self._bits - number("imageDataInfo/effectiveBit/depth") if is_high else 0
        self._file = pixel_file(path).open("rb")
        rows = (self.length, height, width * self._bits // 8)
        self._raw = RawStack(pixel_file(path), self._file, rows, np.dtype(np.uint8))

    def read(self, page: int) -> Picture:
        pixels = self._raw.read(page)
        if self._bits == 12:
            import imagecodecs  # slow to import

            pixels = np.asarray(imagecodecs.packints_decode(pixels.tobytes(), np.uint16, 12))
        elif self._bits == 16:
            pixels = pixels.view("<u2")
        return pixels.reshape(self._shape) >> max(0, self._shift)

    def close(self) -> None:
        self._file.close()
