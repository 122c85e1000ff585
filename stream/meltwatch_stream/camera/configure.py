"""Camera settings, applied in an order in which each one's range is already final."""

from dataclasses import dataclass

from meltwatch_models.errors import InputError
from meltwatch_models.info import Capture, NodeValue
from meltwatch_stream.camera.library import genapi
from meltwatch_stream.camera.nodes import ROUNDING, Nodes
from meltwatch_stream.camera.pixels import pixel_format
from meltwatch_stream.camera.sensor import read_sensor
from meltwatch_stream.camera.settings import FREE_RUNNING, CameraSettings, Region
from meltwatch_stream.sources.sensor import SensorLimits

SHAPE_THE_PICTURE = (
    *("PixelFormat", "Width", "Height", "OffsetX", "OffsetY", "ReverseX", "ReverseY"),
    *("BinningHorizontal", "BinningVertical", "DecimationHorizontal", "DecimationVertical"),
    *("ExposureAuto", "ExposureTime", "GainAuto", "Gain", "BlackLevel", "Gamma"),
)
IN_OWN_STEPS = {
    "ExposureTime": ("ExposureTimeRaw",),
    "Gain": ("GainRaw",),
    "BlackLevel": ("BlackLevelRaw", "BlackLevelValue", "BlackLevelAbs"),
}
"""What is recorded where a camera lacks the standard node."""
OWN_PACE = "freerun", "fixedrate"
"""Allied Vision's GigE cameras run free with the trigger on, and one of these as its source."""


@dataclass(frozen=True, slots=True)
class CameraSetup:
    """The camera as it reads back."""

    capture: Capture
    triggered: bool
    notes: tuple[str, ...]
    sensor: SensorLimits | None


def configure(nodes: Nodes, settings: CameraSettings) -> CameraSetup:
    # Other nodes go first, since binning, user sets and link limits change the ranges below.
    # Those that must wait for a named setting get their turn afterwards, still in order.
    nodes.prepare("TriggerSelector", "FrameStart")
    later = list(settings.nodes.items())
    try:
        _set_others(nodes, later)
        early_error = None
    except InputError as error:
        early_error = error
    try:
        sensor = _set_named(nodes, settings)
    except InputError as error:
        if early_error is None:
            raise
        # Either may be the cause of the other.
        raise InputError(f"{early_error}. Also, {error}") from None
    _set_others(nodes, later)

    notes = nodes.verify()
    _check_decodable(nodes)
    nodes.prepare("TriggerSelector", "FrameStart")
    trigger_on = nodes.read("TriggerMode") == "On"
    source = str(nodes.read("TriggerSource")).lower() if trigger_on else None
    triggered = trigger_on and source not in OWN_PACE
    fps = None if triggered else _frame_rate(nodes, flat_out=source == "freerun")
    if settings.fps and fps and fps < settings.fps * (1 - ROUNDING):
        raise InputError(
            f"camera.fps is {settings.fps:g}, but this camera reaches {fps:.6g} with these "
            "settings; shorten the exposure, or choose a smaller region or pixel format"
        )
    capture = Capture(fps=fps, camera=_picture_nodes(nodes))
    return CameraSetup(capture, triggered, tuple(notes), sensor)


def _set_others(nodes: Nodes, waiting: list[tuple[str, NodeValue]]) -> None:
    """Removes from `waiting` what has been set."""
    while waiting:
        name, value = waiting[0]
        nodes.set(f"nodes.{name}", name, value)
        del waiting[0]


def _set_named(nodes: Nodes, settings: CameraSettings) -> SensorLimits | None:
    nodes.prepare("AcquisitionMode", "Continuous")
    if settings.pixel_format is not None:
        nodes.set("pixel_format", "PixelFormat", settings.pixel_format)
    sensor = read_sensor(nodes)
    if settings.region is not None:
        _set_region(nodes, settings.region)
    if settings.trigger is not None or settings.fps is not None:
        _set_trigger(nodes, settings.trigger or FREE_RUNNING)
    if settings.exposure_us is not None:
        nodes.prepare("ExposureAuto", "Off")
        nodes.prepare("ExposureMode", "Timed")
        # Exposure and rate limit each other. From the shortest exposure, any valid pair is open.
        exposure = nodes.find("ExposureTime")
        if exposure is not None and genapi.is_writable(exposure):
            nodes.prepare("ExposureTime", exposure.min)
    if settings.fps is not None:
        nodes.prepare("AcquisitionFrameRateEnable", True)
        nodes.prepare("AcquisitionFrameRateMode", "On")  # Daheng's name for that
        nodes.prepare("AcquisitionFrameRateAuto", "Off")  # Point Grey locks it until then
        nodes.set("fps", "AcquisitionFrameRate", _whole_if_so(settings.fps))
    if settings.exposure_us is not None:
        nodes.set("exposure_us", "ExposureTime", _whole_if_so(settings.exposure_us))
    if settings.gain_db is not None:
        _set_gain(nodes, settings.gain_db)
    return sensor


def _set_gain(nodes: Nodes, gain_db: float) -> None:
    nodes.prepare("GainAuto", "Off")
    gain = nodes.find("Gain")
    if gain is None and nodes.find("GainRaw") is not None:
        raise InputError(
            f"camera.gain_db is {gain_db:g}, but this camera counts gain in steps of its own; "
            "set camera.nodes.GainRaw instead"
        )
    # JAI and others state a factor, from 1 up, and often name no unit.
    readable = isinstance(gain, genapi.IFloat) and genapi.is_readable(gain)
    if readable and "db" not in gain.unit.lower() and gain.min == 1:
        nodes.set("gain_db as a factor", "Gain", 10 ** min(gain_db / 20, 99))
    else:
        nodes.set("gain_db", "Gain", _whole_if_so(gain_db))


def _whole_if_so(value: float) -> float:
    """Some cameras have integer nodes where the standard has floats."""
    return int(value) if value == int(value) else value


def _set_region(nodes: Nodes, region: Region) -> None:
    # An offset and an extent share the sensor, so the old offset must not limit the new extent.
    nodes.prepare("OffsetX", 0)
    nodes.prepare("OffsetY", 0)
    nodes.set("region.width", "Width", region.width)
    nodes.set("region.height", "Height", region.height)
    if region.x:
        nodes.set("region.x", "OffsetX", region.x)
    if region.y:
        nodes.set("region.y", "OffsetY", region.y)


def _set_trigger(nodes: Nodes, trigger: str) -> None:
    nodes.prepare("TriggerSelector", "FrameStart")
    if trigger.lower() != FREE_RUNNING:
        nodes.set("trigger", "TriggerSource", trigger)
        nodes.set("trigger", "TriggerMode", "On")
    elif nodes.read("TriggerMode") == "On":
        nodes.set("trigger", "TriggerMode", "Off")


def _check_decodable(nodes: Nodes) -> None:
    node = nodes.find("PixelFormat")
    if node is not None and not pixel_format(node.get_int_value()):
        usable = [n for n in node.symbolics if pixel_format(node.get_entry_by_name(n).value)]
        raise InputError(
            f"the camera sends {node.value}, which meltwatch cannot decode; "
            f"set camera.pixel_format to one of: {', '.join(usable) or 'none on this camera'}"
        )


def _frame_rate(nodes: Nodes, flat_out: bool) -> float | None:
    """The rate that the camera states. `flat_out`, it ignores the one that is set."""
    fps = nodes.read("AcquisitionFrameRateLimit" if flat_out else "ResultingFrameRate")
    switches = nodes.read("AcquisitionFrameRateEnable"), nodes.read("AcquisitionFrameRateMode")
    if not (fps or flat_out or False in switches or "Off" in switches):
        fps = nodes.read("AcquisitionFrameRate")
    return fps or None


def _picture_nodes(nodes: Nodes) -> dict[str, NodeValue]:
    automatic = {"ExposureTime": "ExposureAuto", "Gain": "GainAuto"}
    found = {}
    for standard in SHAPE_THE_PICTURE:
        if standard in automatic and nodes.read(automatic[standard]) not in (None, "Off"):
            continue  # it moves
        for name in (standard, *IN_OWN_STEPS.get(standard, ())):
            if (value := nodes.read(name)) is not None:
                found[name] = value
                break
    return found
