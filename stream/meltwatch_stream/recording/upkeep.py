"""The data folder's slow chores, on a thread of their own so that no verdict waits for them."""

import math
import threading
from collections.abc import Callable

from meltwatch_stream.settings.schema import RecordingSettings
from meltwatch_stream.store import log
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.log import Event
from meltwatch_stream.store.retention import bounds
from meltwatch_stream.store.retention.eviction import DAY_US

_LOOK_S, _CLOSE_S = 2, 5
_EXPIRE_US = 3600 * 10**6


class Upkeep:
    def __init__(
        self, settings: RecordingSettings, folder: DataFolder, now_us: Callable[[], int]
    ) -> None:
        self.problem: str | None = None
        self._settings, self._folder, self._now_us = settings, folder, now_us
        self._labelled, self._expired_us = -1, -math.inf
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="meltwatch-upkeep", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_CLOSE_S)

    def do_what_is_due(self) -> None:
        folder, now_us = self._folder, self._now_us()
        with folder.reading() as db:
            labelled = log.last_of(db, Event.LABEL, Event.UNDO_LABEL, Event.RESTORE)
        if labelled != self._labelled:
            labels.settle(folder, self._go_on)
            bounds.bound_good_frames(folder, self._settings.quota_bytes, self._go_on)
            self._labelled = labelled
        if abs(now_us - self._expired_us) > _EXPIRE_US:
            until_us = now_us - int(self._settings.keep_days * DAY_US)
            bounds.expire_without_job(folder, until_us, self._go_on)
            self._expired_us = now_us

    def _go_on(self) -> bool:
        return not self._closing.is_set()

    def _work(self) -> None:
        while not self._closing.wait(_LOOK_S):
            try:
                self.do_what_is_due()
                self.problem = None
            except Exception as error:  # shown in `status`; a dead thread would be silent
                self.problem = str(error)
