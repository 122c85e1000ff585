"""Finding GenTL producers and their cameras."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_stream.camera import library
from meltwatch_stream.camera.library import DEVICE_ERRORS, gentl, harvesters, optional, reason
from meltwatch_stream.camera.makers import same_maker
from meltwatch_stream.camera.settings import CameraSettings

PATH_VARIABLE = "GENICAM_GENTL64_PATH"
FRAME_GRABBERS = "CXP", "CL", "CLHS", "CLF"
"""Transports whose producer comes with the grabber, not the camera."""
FREE = (
    None,
    gentl.DEVICE_ACCESS_STATUS_LIST.DEVICE_ACCESS_STATUS_UNKNOWN,
    gentl.DEVICE_ACCESS_STATUS_LIST.DEVICE_ACCESS_STATUS_READWRITE,
)


class CameraAbsentError(MeltwatchError):
    """The camera cannot be had now, but may be later."""


@dataclass(frozen=True, slots=True)
class Camera:
    serial: str
    """The device's id where it states no serial number."""
    vendor: str
    model: str
    transport: str
    available: bool
    """False while another program has it, or it cannot be reached."""

    def __str__(self) -> str:
        return f"{self.serial} ({self.vendor} {self.model})"


@dataclass(frozen=True, slots=True)
class Producer:
    path: Path
    cameras: tuple[Camera, ...] = ()
    problem: str | None = None
    """What went wrong in loading it or in looking for cameras."""


@dataclass(frozen=True, slots=True)
class Route:
    """A camera as one producer sees it."""

    camera: Camera
    producer: Path
    producer_vendor: str

    @property
    def is_makers(self) -> bool:
        return same_maker(self.camera.vendor, self.producer_vendor)

    @property
    def caution(self) -> str | None:
        if self.is_makers or self.camera.transport in FRAME_GRABBERS:
            return None
        return (
            f"camera {self.camera} is read through another maker's producer, {self.producer}; "
            "some draw a watermark on such frames, so install the camera maker's own if you can"
        )


def list_cameras(settings: CameraSettings) -> list[Producer]:
    """Each producer with the cameras that it sees. No camera is opened."""
    with ExitStack() as stack:
        return [_load(path, settings, stack)[0] for path in _producer_files(settings)]


@contextmanager
def open_camera(settings: CameraSettings, failures: Counter[Path]) -> Iterator[tuple[Route, Any]]:
    """The camera that `settings` selects, with its harvesters ImageAcquirer.

    Each producer that sees it is tried: those with the fewest `failures` first, then its maker's.
    """
    with ExitStack() as stack:
        loaded = [_load(path, settings, stack) for path in _producer_files(settings)]
        serial = _select([producer for producer, _ in loaded], settings.serial).serial
        ways = [
            (Route(camera, producer.path, _vendor_of(device)), harvester, index)
            for producer, harvester in loaded
            for index, (camera, device) in enumerate(
                zip(producer.cameras, harvester.device_info_list, strict=False)
            )
            if camera.serial == serial
        ]
        ways.sort(key=lambda way: (failures[way[0].producer], not way[0].is_makers))
        key = harvesters.ParameterKey
        config = harvesters.ParameterSet(
            {
                key.ENABLE_AUTO_CHUNK_DATA_UPDATE: False,
                # genicam holds the GIL while it waits for a buffer, so it must never wait.
                key.TIMEOUT_PERIOD_ON_UPDATE_EVENT_DATA_CALL: 0,
            }
        )
        refusals = []
        for route, harvester, index in ways:
            try:
                with library.own_sigint():
                    acquirer = harvester.create(index, config=config)
            except DEVICE_ERRORS as error:
                refusals.append(f"through {route.producer}: {reason(error)}")
            else:
                yield route, stack.enter_context(acquirer)
                return
        raise CameraAbsentError(
            f"cannot open camera {ways[0][0].camera} {'; nor '.join(refusals)}; "
            "close any other program that uses it, and check its network address"
        )


def _vendor_of(device: Any) -> str:
    """Who made the producer that lists this device. Its parents are an interface and a system."""
    return optional(device.parent.parent.module, "vendor") or ""


def _producer_files(settings: CameraSettings) -> list[Path]:
    for path in settings.producers:
        if not path.exists():
            raise InputError(f"camera.producers: {path} does not exist; name a .cti file")
    listed = os.environ.get(PATH_VARIABLE, "").split(os.pathsep)
    places = settings.producers or [Path(place) for place in listed if place]
    files = [
        file.resolve()
        for place in places
        for file in (sorted(place.glob("*.cti")) if place.is_dir() else [place])
        if file.is_file()
    ]
    if not files:
        where = ", ".join(map(str, places))
        cause = f"there is no .cti file in {where}" if places else f"{PATH_VARIABLE} is not set"
        raise InputError(
            f"no GenTL producer: {cause}. Install the camera maker's driver, then set "
            f"{PATH_VARIABLE} to the folder of its .cti file, or name it in camera.producers"
        )
    return list(dict.fromkeys(files))


class _Complaints(logging.Handler):
    """harvesters does not raise when a producer fails to load; it only logs."""

    first: str | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if self.first is None and isinstance(record.msg, Exception):
            self.first = reason(record.msg)


def _load(path: Path, settings: CameraSettings, stack: ExitStack) -> tuple[Producer, Any]:
    # One Harvester for each producer: a shared one stops looking at the first that fails.
    log, complaints = logging.Logger("harvesters", logging.WARNING), _Complaints()
    log.addHandler(complaints)
    harvester = stack.enter_context(harvesters.Harvester(logger=log))
    harvester.timeout_for_update = round(settings.discovery_timeout_s * 1000)
    try:
        with library.muted(library.STDOUT), library.muted(library.STDERR):
            harvester.add_file(str(path), check_validity=True)
            harvester.update()
    except (OSError, *DEVICE_ERRORS) as error:
        return Producer(path, problem=reason(error)), harvester
    cameras = tuple(_describe(device.property_dict) for device in harvester.device_info_list)
    return Producer(path, cameras, complaints.first), harvester


def _describe(facts: dict[str, Any]) -> Camera:
    return Camera(
        serial=facts["serial_number"] or facts["id_"],
        vendor=facts["vendor"] or "",
        model=facts["model"] or "",
        transport=facts["tl_type"] or "",
        available=facts["access_status"] in FREE,
    )


def _select(producers: list[Producer], serial: str | None) -> Camera:
    problems = [f"{each.path} failed: {each.problem}" for each in producers if each.problem]
    # A GigE camera shows up under every producer and interface that can see it.
    seen = {camera.serial: camera for producer in producers for camera in producer.cameras}
    listing = ", ".join(map(str, seen.values()))
    if serial is None and len(seen) > 1:
        raise InputError(
            f"there are {len(seen)} cameras: {listing}; "
            "choose one with --source genicam:SERIAL or camera.serial"
        )
    if chosen := seen.get(serial or next(iter(seen), "")):
        return chosen
    if not seen and len(problems) == len(producers):
        raise InputError(
            f"no GenTL producer works: {'; '.join(problems)}. "
            "Install the camera maker's 64-bit driver for this system"
        )
    missing = f"camera {serial} was not found" if serial else "no camera was found"
    others = f"only {listing}" if seen else f"through {', '.join(p.path.name for p in producers)}"
    remedy = "check its power, cable and serial number"
    raise CameraAbsentError("; ".join([f"{missing} ({others})", *problems, remedy]))
