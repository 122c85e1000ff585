"""Reading the kept frames of a recorded run."""

from collections.abc import Mapping
from pathlib import Path

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Frame
from meltwatch_models.info import Capture
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.sources.reader import FrameReader
from meltwatch_stream.store import frames, verdicts
from meltwatch_stream.store.folder import DATABASE, DataFolder

_LOOK_AHEAD = 5000


def is_recording(path: Path) -> bool:
    """Whether `path` is a data folder, or FOLDER/RUN for one of its runs."""
    return ((path if path.exists() else path.parent) / DATABASE).is_file()


class RecordingReader(FrameReader):
    """Its context is replayed too, since that decides which frames are judged."""

    is_cropped = True

    def __init__(self, path: Path) -> None:
        self._db = db = DataFolder(path if path.exists() else path.parent).connect()
        newest = db.execute("SELECT run FROM frames ORDER BY id DESC LIMIT 1").fetchone()
        self._run = path.name if not path.exists() else newest[0] if newest else ""
        kept = db.execute("SELECT seq FROM frames WHERE run = ? ORDER BY seq", (self._run,))
        self._seqs = [seq for (seq,) in kept]
        if not self._seqs:
            db.close()
            raise InputError(
                f"{path} holds no recorded frames; `meltwatch run --record all` keeps all"
            )
        self.length = len(self._seqs)
        query = (
            "SELECT capture FROM run_settings WHERE run = ? AND capture IS NOT NULL ORDER BY number"
        )
        if row := db.execute(query, (self._run,)).fetchone():
            self.capture = Capture.model_validate_json(row[0])
            self.fps = self.capture.fps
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
