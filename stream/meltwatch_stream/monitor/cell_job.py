"""What the cell says about its job that no frame carries, on its way to the data folder."""

from functools import partial

from msgspec import UNSET

from meltwatch_stream.clock import now_us, steady_us
from meltwatch_stream.inputs.context import bare
from meltwatch_stream.messages import PART_FIELDS, ContextMessage
from meltwatch_stream.store import jobs, log, parts, spans
from meltwatch_stream.store.writer import StoreWriter

_NOTE_US, _LEAST_HELD_US, _RAREST_US = 1_000_000, 3_000_000, 60_000_000


class CellJob:
    def __init__(self, writer: StoreWriter, stale_s: float) -> None:
        self._writer, self._stale_us = writer, stale_s * 1e6
        self._job: str | None = None
        self._stored: dict[str, str | None] = {}
        self._waiting: dict[str, str | None] = {}
        self._named_us, self._noted_us = 0, -_NOTE_US
        self._off_us: tuple[int, int, int] | None = None
        """Since when the laser is off, when that was last said, and up to when it is stored."""

    def observe(self, message: ContextMessage, job: str | None, t_us: int) -> None:
        """`job` is the one that is open once `message` has taken effect."""
        is_same = job == self._job
        if not is_same:
            self._job, self._stored, self._off_us = job, {}, None
        if message.job is not UNSET and t_us > self._named_us:
            interval_us, self._named_us = t_us - self._named_us, t_us
            if is_same and interval_us <= _RAREST_US:
                self._note_naming(interval_us)
        if job is not None and message.laser_on is not UNSET:
            self._note_laser(job, message.laser_on, t_us)
        self._note_part(job, message)

    def _note_naming(self, interval_us: int) -> None:
        """A cell that repeats its job's name would undo a change by hand."""
        if steady_us() - self._noted_us > _NOTE_US:
            self._noted_us = steady_us()
            until_us = now_us() + max(2 * interval_us, _LEAST_HELD_US)
            self._writer.submit(partial(jobs.leave_to_cell, until_us=until_us))

    def _note_laser(self, job: str, is_on: bool | None, t_us: int) -> None:
        since_us, said_us, stored_us = self._off_us or (t_us, t_us, t_us)
        if abs(t_us - said_us) > self._stale_us:
            since_us = stored_us = t_us
        if t_us - stored_us > _NOTE_US or (is_on and t_us - since_us > spans.BREAK_US / 2):
            self._writer.submit(partial(spans.add_laser_off, job=job, times_us=(since_us, t_us)))
            stored_us = t_us
        self._off_us = (since_us, t_us, stored_us) if is_on is False else None

    def _note_part(self, job: str | None, message: ContextMessage) -> None:
        """It belongs to the open job, or else the next, and never carries over to another."""
        for name in PART_FIELDS:
            if (said := getattr(message, name)) is not UNSET:
                self._waiting[name] = None if said is None else bare(str(said))
        if job is not None and self._waiting:
            news = {k: text for k, text in self._waiting.items() if text != self._stored.get(k)}
            if news:
                self._stored |= news
                self._writer.submit(partial(parts.describe, actor=log.CELL, job=job, fields=news))
            self._waiting = {}
