"""Reading the kept frames of a recorded run."""

import logging
from collections.abc import Mapping
from pathlib import Path

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Frame
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.sources.reader import FrameReader
from meltwatch_stream.store import frames, runs, verdicts
from meltwatch_stream.store.folder import DATABASE, DataFolder

_LOOK_AHEAD = 5000
log = logging.getLogger("meltwatch")


def is_recording(path: Path) -> bool:
    """Whether `path` is a data folder, or FOLDER/RUN for one of its runs."""
    return ((path if path.exists() else path.parent) / DATABASE).is_file()


class RecordingReader(FrameReader):
    """Its context is replayed too, since that decides which frames are judged."""

    is_cropped = True

    def __init__(self, path: Path) -> None:
        self._db = db = DataFolder(path if path.exists() else path.parent).reader()
        self._run = frames.newest_run(db) if path.exists() else path.name
        self._seqs = frames.seqs(db, self._run)
        if cropped := frames.count_cropped(db, self._run):
            log.warning("%d frames of run %s are cropped, and are left out", cropped, self._run)
        if not self._seqs:
            db.close()
            raise InputError(
                f"{path} holds no recorded frames; `meltwatch run --record all` keeps all"
            )
        self.length = len(self._seqs)
        if capture := runs.first_capture(db, self._run):
            self.capture, self.fps = capture, capture.fps
        self._logged: dict[int, FrameMessage] = {}

    def frame(self, index: int) -> Frame:
        return frames.read(self._db, self._run, self._seqs[index])

    def name(self, index: int) -> tuple[str, int]:
        return self._run, self._seqs[index]

    def context(self, indices: range) -> Mapping[int, Mapping[str, object]]:
        messages = {}
        for index in indices:
            seq = self._seqs[index % len(self._seqs)]
            if seq not in self._logged:
                ahead = verdicts.read(self._db, self._run, seq, seq + _LOOK_AHEAD)
                self._logged = {message.seq: message for message in ahead}
            if seq in self._logged and (context := self._logged[seq].context):
                messages[index] = {
                    name: getattr(context, name) for name in context.__struct_fields__
                } | {
                    "job": context.job and f"{context.job[:190]} (replay)",
                    "laser_on": None if context.stale else context.laser_on,
                }
        return messages

    def close(self) -> None:
        self._db.close()
