"""From a buffer's bytes to a grey frame. harvesters gets several formats and all padding wrong."""

import math
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from meltwatch_models.frames import Frame, Size
from meltwatch_stream.camera.library import pfnc

_NEWER_THAN_HARVESTERS = {0x010E0104: "Mono14p"} | {
    first + step: f"Bayer{tile}{depth}"
    for first, depth in ((0x010E0105, "14p"), (0x01100109, "14"))
    for step, tile in enumerate(("GR", "RG", "GB", "BG"))
}
_NAMES: dict[int, str] = pfnc.dict_by_ints | _NEWER_THAN_HARVESTERS

_TO_GREY = {
    "Mono": (1, None),
    "BayerRG": (1, cv2.COLOR_BayerRGGB2GRAY),
    "BayerGR": (1, cv2.COLOR_BayerGRBG2GRAY),
    "BayerGB": (1, cv2.COLOR_BayerGBRG2GRAY),
    "BayerBG": (1, cv2.COLOR_BayerBGGR2GRAY),
    "RGB": (3, cv2.COLOR_RGB2GRAY),
    "BGR": (3, cv2.COLOR_BGR2GRAY),
    "RGBa": (4, cv2.COLOR_RGBA2GRAY),
    "BGRa": (4, cv2.COLOR_BGRA2GRAY),
}
_LUMA = {
    "YUV422_8": cv2.COLOR_YUV2GRAY_YUYV,
    "YCbCr422_8": cv2.COLOR_YUV2GRAY_YUYV,
    "YUV422_8_UYVY": cv2.COLOR_YUV2GRAY_UYVY,
    "YCbCr422_8_CbYCrY": cv2.COLOR_YUV2GRAY_UYVY,
}
_PLAIN_NAME = re.compile(rf"({'|'.join(_TO_GREY)})(1|2|4|8|10|12|14|16)(p|Packed|)")


@dataclass(frozen=True, slots=True)
class PixelFormat:
    depth: int
    channels: int
    to_grey: int | None
    packing: str = ""
    """`p` is PFNC's stream of bits; `Packed` is GigE Vision's two pixels in three bytes."""

    @property
    def stored_bits(self) -> int:
        """What one sample takes up in the buffer."""
        return {"": 8 if self.depth == 8 else 16, "p": self.depth, "Packed": 12}[self.packing]


@cache
def pixel_format(code: int) -> PixelFormat | None:
    """The format with this PFNC code, or None if it cannot be decoded."""
    name = _NAMES.get(code, "")
    if name in _LUMA:
        return PixelFormat(8, 2, _LUMA[name])
    if match := _PLAIN_NAME.fullmatch(name):
        return PixelFormat(int(match[2]), *_TO_GREY[match[1]], match[3])
    return None


class Layout:
    """Where the pixels lie in a buffer. `padding` bytes follow each row."""

    def __init__(
        self,
        pixels: PixelFormat,
        size: Size,
        offset: int = 0,
        padding: int = 0,
        big_endian: bool = False,
    ) -> None:
        self._pixels = pixels
        self._offset = offset
        self._shape = (*size, pixels.channels) if pixels.channels > 1 else size
        # Without padding the rows are one run of bits, and may begin inside a byte.
        self._runs = size.height if padding else 1
        self._samples = math.prod(self._shape) // self._runs
        self._run_bytes = math.ceil(self._samples * pixels.stored_bits / 8)
        self._stride = self._run_bytes + padding
        self._type = np.dtype(np.uint8 if pixels.depth <= 8 else np.uint16)
        self._stored_type = self._type.newbyteorder(">" if big_endian else "<")
        self._in_place = not (
            pixels.packing or padding or big_endian or offset % self._type.itemsize
        )
        self.full_scale = 2**pixels.depth - 1
        self.end = offset + self._runs * self._stride - padding
        """The bytes that a buffer must hold."""

    def decode(self, raw: bytes) -> Frame:
        """The frame, which is a view of `raw` where no work is needed."""
        samples: NDArray[Any]
        if self._in_place:
            samples = np.ndarray(self._shape, self._type, raw, self._offset)
        else:
            runs: NDArray[np.uint8] = np.ndarray(
                (self._runs, self._run_bytes), np.uint8, raw, self._offset, (self._stride, 1)
            )
            unpacked = self._unpack(runs) if self._pixels.packing else runs.view(self._stored_type)
            samples = np.require(unpacked, self._type, ["C", "A"]).reshape(self._shape)
        if self._pixels.to_grey is None:
            return samples
        return cv2.cvtColor(samples, self._pixels.to_grey)

    def _unpack(self, runs: NDArray[np.uint8]) -> NDArray[np.uint16]:
        depth, bits = self._pixels.depth, self._pixels.stored_bits
        per_group, group_bytes = math.lcm(bits, 8) // bits, math.lcm(bits, 8) // 8
        groups = math.ceil(self._samples / per_group)
        # Whole groups, and room for the widest read to run past the last one.
        padded = np.zeros((self._runs, groups * group_bytes + 4), np.uint8)
        padded[:, : self._run_bytes] = runs

        def words(byte: int, kind: str) -> NDArray[Any]:
            strides = padded.shape[1], group_bytes
            return np.ndarray((self._runs, groups), kind, padded, byte, strides).astype(kind[1:])

        samples = np.empty((self._runs, groups, per_group), np.uint16)
        if self._pixels.packing == "Packed":
            low = depth - 8
            first, second = words(0, ">u2"), words(1, "<u2")
            samples[..., 0] = (first >> 8 << low) | (first & (2**low - 1))
            samples[..., 1] = (second >> 8 << low) | (second >> 4 & (2**low - 1))
        else:
            for place in range(per_group):
                byte, shift = divmod(place * bits, 8)
                word = words(byte, "<u2" if shift + bits <= 16 else "<u4")
                samples[..., place] = word >> shift & self.full_scale
        return samples.reshape(self._runs, -1)[:, : self._samples]
