"""Joining the cell's `context` messages to frames, by time."""

from bisect import insort
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from meltwatch_models.errors import InputError
from meltwatch_stream.messages import MAX_SIGNALS, Context, ContextMessage

MAX_AHEAD_S = 5
MAX_WAITING = 10_000
_FIELDS = tuple(name for name in Context.__struct_fields__ if name != "stale")


class ContextTrack:
    """Holds each message until the frames reach its time. Absent fields keep their value."""

    def __init__(
        self, stale_s: float, job: str | None, job_changed: Callable[[str | None, int], None]
    ) -> None:
        self._stale_us = int(stale_s * 1e6)
        self._job_changed = job_changed
        self._waiting: list[tuple[int, ContextMessage]] = []
        self._set_us: dict[str, int] = {}
        self._fresh_until_us = 0
        self.current = None if job is None else Context(stale=True, job=job)

    @property
    def job(self) -> str | None:
        return self.current.job if self.current else None

    def receive(self, message: ContextMessage, arrived_us: int, retained: bool = False) -> None:
        t_us = arrived_us if message.t_us is None else message.t_us
        if retained and (message.t_us is None or t_us < arrived_us - self._stale_us):
            raise InputError("it is retained, and has no recent t_us to show that it still holds")
        if t_us > arrived_us + MAX_AHEAD_S * 10**6:
            raise InputError(
                f"its t_us is {(t_us - arrived_us) / 1e6:.0f} s ahead; t_us is in Unix "
                "microseconds, and the clocks must agree"
            )
        if isinstance(message.job, str) and not message.job.strip():
            message = replace(message, job=None)  # a PLC's way of saying null
        if len(self._waiting) >= MAX_WAITING:
            raise InputError(f"{MAX_WAITING} messages already wait for their time")
        insort(self._waiting, (t_us, message), key=itemgetter(0))

    def set_job(self, job: str | None) -> None:
        """Follow a job started or ended by hand, which says nothing about the other fields."""
        self.current = replace(self.current or Context(stale=True), job=job)

    def end_job(self, t_us: int) -> None:
        self.set_job(None)
        self._job_changed(None, t_us)

    def join(self, t_us: Sequence[int]) -> list[Context | None]:
        """The context in force at each of these ascending times."""
        changes = self._waiting and self._waiting[0][0] <= t_us[-1]
        ages = self.current and not self.current.stale and t_us[-1] > self._fresh_until_us
        if changes or ages:
            return [self.advance(each) for each in t_us]
        return [self.current] * len(t_us)

    def advance(self, t_us: int) -> Context | None:
        while self._waiting and self._waiting[0][0] <= t_us:
            self._apply(*self._waiting.pop(0))
        if self.current and self.current.stale != (t_us > self._fresh_until_us):
            self.current = replace(self.current, stale=not self.current.stale)
        return self.current

    def shift(self, step_us: int) -> None:
        """Follow a step of the wall clock."""
        self._fresh_until_us += step_us
        self._set_us = {name: t_us + step_us for name, t_us in self._set_us.items()}
        self._waiting = [(t_us + step_us, message) for t_us, message in self._waiting]

    def _apply(self, t_us: int, message: ContextMessage) -> None:
        changes: dict[str, Any] = {}
        for name in _FIELDS:
            # A message that arrives late may not undo a newer one.
            if (value := getattr(message, name)) is not UNSET and t_us >= self._set_us.get(name, 0):
                changes[name] = str(value) if name == "job" and value is not None else value
                self._set_us[name] = t_us
        if changes.get("signals") and self.current and self.current.signals:
            newest_last = list((self.current.signals | changes["signals"]).items())
            changes["signals"] = dict(newest_last[-MAX_SIGNALS:])
        job = self.job
        self.current = replace(self.current or Context(stale=True), **changes)
        self._fresh_until_us = max(self._fresh_until_us, t_us + self._stale_us)
        if self.job != job:
            self._job_changed(self.job, t_us)
