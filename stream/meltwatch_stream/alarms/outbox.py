"""Alarm revisions on their way to the broker: in order, and across restarts."""

from collections import deque
from collections.abc import Iterable
from functools import partial

import msgspec

from meltwatch_stream.messages import Alarm
from meltwatch_stream.mqtt.link import Link
from meltwatch_stream.store import alarms
from meltwatch_stream.store.writer import StoreWriter

MAX_UNDELIVERED = 50_000
_IN_FLIGHT = 16


class Outbox:
    """Sends from memory while the writer stores, so that a slow disk delays no alarm.

    Past `MAX_UNDELIVERED`, revisions are only stored; the next start sends them.
    """

    def __init__(self, link: Link, writer: StoreWriter, left_over: Iterable[Alarm]) -> None:
        self._link, self._writer = link, writer
        self._waiting = deque(left_over)
        self._sent = self._connection = self._only_stored = 0

    def __len__(self) -> int:
        return len(self._waiting) + self._only_stored

    @property
    def waiting(self) -> bool:
        return bool(self._waiting)

    def add(self, alarm: Alarm) -> None:
        self._writer.submit(partial(alarms.save, alarm=alarm))
        if self._only_stored or len(self._waiting) >= MAX_UNDELIVERED:
            self._only_stored += 1
        else:
            self._waiting.append(alarm)

    def flush(self) -> None:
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

    def _done(self, alarm: Alarm) -> None:
        self._waiting.remove(alarm)
        self._sent -= 1
        self._writer.submit(partial(alarms.mark_delivered, alarm=alarm))
