"""What a GenTL buffer says about its frame. Producers differ in which facts they give."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from meltwatch_models.frames import Size
from meltwatch_stream.camera.library import gentl, optional
from meltwatch_stream.camera.nodes import Nodes
from meltwatch_stream.camera.pixels import Layout, pixel_format

PAYLOAD = gentl.PAYLOADTYPE_INFO_IDS
PLAIN = (
    None,
    PAYLOAD.PAYLOAD_TYPE_UNKNOWN,
    PAYLOAD.PAYLOAD_TYPE_IMAGE,
    PAYLOAD.PAYLOAD_TYPE_CHUNK_DATA,
)
MULTI_PART_PICTURE = gentl.PARTDATATYPE_IDS.PART_DATATYPE_2D_IMAGE
GENDC_PICTURE = 0x4200
LAYOUT_FACTS = "size", "payload_type", "size_filled", "width", "height", "pixel_format"
PLACE_FACTS = "image_offset", "padding_x"


class BufferReader:
    """Learns from a stream's first buffer what can be asked, since a refusal is slow."""

    def __init__(self, first: Any, nodes: Nodes, tick_hz: int | None) -> None:
        self._nodes = nodes
        names = LAYOUT_FACTS + PLACE_FACTS
        self._facts = attrgetter(*(name for name in names if optional(first, name) is not None))
        self._known: object = None
        self._layout: Layout | None = None

        self.frame_id: Callable[[Any], int] | None = None
        if optional(first, "frame_id") is not None:
            self.frame_id = attrgetter("frame_id")
        self.time_us: Callable[[Any], int] | None = None
        if optional(first, "timestamp_ns"):
            self.time_us = lambda buffer: buffer.timestamp_ns // 1000
        elif tick_hz and optional(first, "timestamp"):
            self.time_us = lambda buffer: buffer.timestamp * 10**6 // tick_hz

    def layout(self, buffer: Any) -> Layout | None:
        """None if the buffer holds no whole picture that can be decoded."""
        facts = self._facts(buffer)
        if facts != self._known:
            self._known, self._layout = facts, self._work_out(buffer)
        return self._layout

    def _work_out(self, buffer: Any) -> Layout | None:
        payload = optional(buffer, "payload_type")
        if part := _picture_part(buffer, payload):
            code, size = part.data_format, Size(part.height, part.width)
            offset, padding = part.data_offset, optional(part, "x_padding")
        elif payload in PLAIN:
            code = optional(buffer, "pixel_format") or self._format_node()
            size = Size(
                optional(buffer, "height") or self._nodes.read("Height") or 0,
                optional(buffer, "width") or self._nodes.read("Width") or 0,
            )
            offset, padding = (optional(buffer, name) for name in PLACE_FACTS)
        else:
            return None
        pixels = pixel_format(code)
        if pixels is None or not all(size):
            return None
        big = optional(buffer, "pixel_endianness") == gentl.PIXELENDIANNESS_IDS.PIXELENDIANNESS_BIG
        layout = Layout(pixels, size, offset or 0, padding or 0, big)
        filled = min(buffer.size, optional(buffer, "size_filled") or buffer.size)
        # Producers disagree on whether the filled size counts the image offset.
        whole = layout.end <= buffer.size and layout.end - (offset or 0) <= filled
        return layout if whole else None

    def _format_node(self) -> int:
        node = self._nodes.find("PixelFormat")
        return 0 if node is None else int(node.get_int_value())


def _picture_part(buffer: Any, payload: int | None) -> Any:
    """The first picture of a buffer that comes in parts, or None."""
    parts = []
    if payload == PAYLOAD.PAYLOAD_TYPE_MULTI_PART:
        parts = [part for part in buffer.parts if part.data_type == MULTI_PART_PICTURE]
    elif payload == PAYLOAD.PAYLOAD_TYPE_GENDC:
        parts = [p for c in buffer.components for p in c.parts if p.part_type == GENDC_PICTURE]
    return next(iter(parts), None)
