"""Alarm revisions on their way to the broker: in order, and across restarts."""

import time
from collections import deque
from collections.abc import Sequence
from functools import partial

import msgspec

from meltwatch_stream.messages import Alarm
from meltwatch_stream.mqtt.link import Link
from meltwatch_stream.store import alarms
from meltwatch_stream.store.folder import Db
from meltwatch_stream.store.writer import StoreWriter

MAX_UNDELIVERED = 50_000
_IN_FLIGHT = 16
_PAGE = 1000
_ASK_AGAIN_S = 5.0


class _ReadBack:
    """The oldest stored revisions, read by the writer after all that was submitted before."""

    def __init__(self, counted: int) -> None:
        self.counted = counted
        """How many revisions were only stored when this was asked for."""
        self.asked_s = time.monotonic()
        self.answer: tuple[list[Alarm], int] | None = None
        """A page of them, and how many more there are."""

    def __call__(self, db: Db) -> None:
        page = alarms.undelivered(db, min(_PAGE, MAX_UNDELIVERED))
        self.answer = page, alarms.count_undelivered(db) - len(page)


class Outbox:
    """Sends from memory while the writer stores, so that a slow disk delays no alarm.

    Past `MAX_UNDELIVERED`, revisions are only stored, and read back when their turn comes.
    While the disk fails, new ones go ahead of those.
    """

    def __init__(self, link: Link, writer: StoreWriter, left_over: Sequence[Alarm]) -> None:
        self._link, self._writer = link, writer
        self._waiting = deque(left_over[:MAX_UNDELIVERED])
        self._only_stored = len(left_over) - len(self._waiting)
        self._read_back: _ReadBack | None = None
        self._sent = self._connection = 0

    def __len__(self) -> int:
        return len(self._waiting) + self._only_stored

    @property
    def waiting(self) -> bool:
        return bool(len(self))

    def add(self, alarm: Alarm) -> None:
        self._writer.submit(partial(alarms.save, alarm=alarm), "alarms")
        if len(self._waiting) >= MAX_UNDELIVERED or (
            self._only_stored and not self._writer.problem
        ):
            self._only_stored += 1
        else:
            self._waiting.append(alarm)

    def flush(self) -> None:
        if self._only_stored and not self._waiting:
            self._refill()
        if not self._waiting or not self._link.up:
            return
        if self._connection != self._link.connections:
            self._connection, self._sent = self._link.connections, 0
        while self._sent < min(len(self._waiting), _IN_FLIGHT):
            alarm = self._waiting[self._sent]
            self._sent += 1
            self._link.send(
                "alarm", msgspec.json.encode(alarm), delivered=partial(self._done, alarm)
            )

    def _refill(self) -> None:
        asked = self._read_back
        if asked and asked.answer:
            page, more = asked.answer
            self._waiting.extend(page)
            self._only_stored += more - asked.counted
            self._read_back = None
        elif not asked or time.monotonic() - asked.asked_s > _ASK_AGAIN_S:
            self._read_back = _ReadBack(self._only_stored)
            self._writer.submit(self._read_back)

    def _done(self, alarm: Alarm) -> None:
        self._waiting.remove(alarm)
        self._sent -= 1
        self._writer.submit(partial(alarms.mark_delivered, alarm=alarm))
