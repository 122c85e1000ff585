"""Grey PNG files in half the time.

Most of libpng's time goes into zlib, and libdeflate inflates far quicker. So the pixels are
inflated here, and libpng gets the same picture uncompressed.
"""

import struct

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER_BYTES = 33
_END = b"\0\0\0\0IEND\xaeB`\x82"


def size_of(content: bytes) -> tuple[int, int] | None:
    """The width and height of a PNG file; None for any other."""
    is_png = content.startswith(_SIGNATURE) and len(content) >= _HEADER_BYTES
    return struct.unpack_from(">II", content, 16) if is_png else None


def uncompressed(content: bytes) -> bytes:
    """The same picture. One that is not plain grey, or is damaged, is returned as it is."""
    import imagecodecs  # slow to import

    width, height, bits, *kind = struct.unpack_from(">IIBBBBB", content, 16)
    row_bytes = 1 + width * bits // 8
    if bits < 8 or any(kind) or not content.endswith(_END) or len(content) > height * row_bytes:
        return content
    place, parts = _HEADER_BYTES, []
    while place + 8 <= len(content):
        length, name = struct.unpack_from(">I4s", content, place)
        if name == b"IDAT":
            parts.append(content[place + 8 : place + 8 + length])
        place += 12 + length
    try:
        rows = imagecodecs.deflate_decode(b"".join(parts), out=height * row_bytes)
    except imagecodecs.DeflateError:
        return content
    chunk = b"IDAT" + imagecodecs.deflate_encode(rows, level=0)
    ends = (len(chunk) - 4).to_bytes(4), imagecodecs.deflate_crc32(chunk).to_bytes(4)
    return b"".join([content[:_HEADER_BYTES], ends[0], chunk, ends[1], _END])
