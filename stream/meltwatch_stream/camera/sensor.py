"""Reading from a camera which regions it can deliver."""

import math

from meltwatch_models.frames import Size
from meltwatch_stream.camera.library import genapi
from meltwatch_stream.camera.nodes import Nodes
from meltwatch_stream.sources.sensor import SensorLimits

_NODES = {"x": "OffsetX", "y": "OffsetY", "width": "Width", "height": "Height"}


def read_sensor(nodes: Nodes) -> SensorLimits | None:
    """Call it before a region is set. None for a camera that does not state its size."""
    found, steps, most = dict.fromkeys(_NODES, 0), {}, {}
    for field, name in _NODES.items():
        node = nodes.find(name)
        if isinstance(node, genapi.IInteger) and genapi.is_readable(node):
            listed = node.inc_mode == genapi.EIncMode.listIncrement
            values = node.list_of_valid_values if listed else [node.min + node.inc]
            found[field], most[field] = nodes.read(name), node.max
            steps[field] = node.min, math.gcd(*(each - node.min for each in values)) or 1
    if "width" not in most or "height" not in most:
        return None
    # An offset takes its part from the largest extent.
    height = nodes.read("HeightMax") or most["height"] + found["y"]
    width = nodes.read("WidthMax") or most["width"] + found["x"]
    return SensorLimits(Size(height, width), found, steps)
