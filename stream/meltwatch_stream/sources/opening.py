"""From the text of a `source` setting to a source."""

from pathlib import Path

from meltwatch_models.errors import InputError
from meltwatch_stream.camera.settings import CameraSettings
from meltwatch_stream.settings import Settings
from meltwatch_stream.sources.reader import FrameReader
from meltwatch_stream.sources.recording import RecordingReader, is_recording
from meltwatch_stream.sources.replay import Replay
from meltwatch_stream.sources.simulated import SimulatedReader
from meltwatch_stream.sources.source import Source
from meltwatch_stream.sources.stored import FileReader


def open_reader(path: Path) -> FrameReader:
    """The frames in a folder, an image file, a video or a recording."""
    if is_recording(path):
        return RecordingReader(path)
    if not path.exists():
        raise InputError(f"{path} does not exist; name a folder of frames, a video or a recording")
    return FileReader(path)


def camera_settings(settings: Settings, camera: CameraSettings) -> CameraSettings:
    """A recipe's camera settings, with the serial number that `genicam:SERIAL` names."""
    serial = settings.source.partition(":")[2]
    return camera.model_copy(update={"serial": serial}) if serial else camera


def open_source(settings: Settings, camera: CameraSettings) -> Source:
    fps = None if settings.fps == "max" else settings.fps
    if settings.is_camera:
        if settings.fps is not None or settings.loop > 1:
            raise InputError("--fps and --loop are for replays; a camera's rate is camera.fps")
        from meltwatch_stream.camera import CameraSource  # harvesters is slow to import

        return CameraSource(camera_settings(settings, camera))
    path = Path(settings.source)
    if settings.source == "sim":
        sim = settings.sim.model_copy(update={"fps": fps or settings.sim.fps})
        replay = Replay(SimulatedReader(sim), None if settings.fps == "max" else sim.fps)
    elif path.name.lower() == "sim" and not path.exists():
        raise InputError(f"{path} does not exist; for the simulated cell, write just `sim`")
    else:
        replay = Replay(open_reader(path), fps, settings.loop)
    replay.reconfigure(camera)
    return replay
