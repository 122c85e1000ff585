"""Pixel values to bytes, bit by bit. It shares no code or table with the product's unpacking."""

import re

import numpy as np

CODES = {
    "Mono1p": 0x01010037,
    "Mono2p": 0x01020038,
    "Mono4p": 0x01040039,
    "Mono8": 0x01080001,
    "Mono8s": 0x01080002,
    "Mono10": 0x01100003,
    "Mono10Packed": 0x010C0004,
    "Mono10p": 0x010A0046,
    "Mono12": 0x01100005,
    "Mono12Packed": 0x010C0006,
    "Mono12p": 0x010C0047,
    "Mono14": 0x01100025,
    "Mono14p": 0x010E0104,
    "Mono16": 0x01100007,
    "BayerGR8": 0x01080008,
    "BayerRG8": 0x01080009,
    "BayerGB8": 0x0108000A,
    "BayerBG8": 0x0108000B,
    "BayerRG12": 0x01100011,
    "BayerRG12Packed": 0x010C002B,
    "BayerRG12p": 0x010C0059,
    "BayerRG14p": 0x010E0106,
    "BayerRG16": 0x0110002F,
    "RGB8": 0x02180014,
    "BGR8": 0x02180015,
    "RGBa8": 0x02200016,
    "BGRa8": 0x02200017,
    "RGB12": 0x0230001A,
    "RGB16": 0x02300033,
    "RGBa10p": 0x02280060,
}


def depth(pixel_format):
    return int(re.search(r"\d+", pixel_format)[0])


def pack(values, pixel_format):
    """One run of samples as bytes, with its last byte filled up with zeros."""
    values, bits = np.ravel(values).astype(np.uint16), depth(pixel_format)
    if pixel_format.endswith("Packed"):
        # GigE Vision: the top 8 bits of two pixels, either side of a byte with the rest of both.
        pairs = np.append(values, [0] * (len(values) % 2)).astype(int).reshape(-1, 2)
        top, rest = np.divmod(pairs, 2 ** (bits - 8))
        triples = np.column_stack([top[:, 0], rest[:, 0] + 16 * rest[:, 1], top[:, 1]])
        return triples.astype(np.uint8).tobytes()[: (3 * len(values) + 1) // 2]
    if pixel_format.endswith("p"):
        # PFNC: one stream of bits, the least significant first.
        stream = (values[:, None] >> np.arange(bits, dtype=np.uint16)) & 1
        return np.packbits(stream.ravel(), bitorder="little").tobytes()
    return values.astype("u1" if bits == 8 else "<u2").tobytes()
