"""Joining the cell's `context` messages to frames, by time."""

import math
from bisect import bisect_left, insort
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from meltwatch_models.errors import InputError
from meltwatch_stream.inputs.motion import AxisMotion
from meltwatch_stream.inputs.signals import SignalTrack
from meltwatch_stream.messages import Context, ContextMessage

MAX_WAITING = 30_000
POSITIONS = ("x_mm", "y_mm", "z_mm")
AGEING = (*POSITIONS, "laser_on", "power_w", "feed_mm_s", "standoff_mm")
"""Readings, which hold only while they are repeated. Names and numbers hold until they change."""
FIELDS = tuple(name for name in Context.__struct_fields__ if name not in ("stale", "signals"))

_MOTION_STEP_US = 400
_PADDING = " \t\r\n"


class ContextTrack:
    """Holds each message until the frames reach its time. Absent fields keep their value.

    A reading that has not come for `stale_s` is left out. When nothing has, the context is stale.
    """

    def __init__(
        self, stale_s: float, job: str | None, job_changed: Callable[[str | None, int], None]
    ) -> None:
        self.signals = SignalTrack()
        self.applied: Callable[[ContextMessage, str | None, int], None] = lambda *_: None
        """Is given each message as it takes effect, with the job then open and the time."""
        self.current = self._said = None if job is None else Context(stale=True, job=job)
        self._stale_s, self._job_changed = stale_s, job_changed
        self._waiting: list[tuple[int, int, ContextMessage]] = []
        self._set_us: dict[str, int] = {}
        self._holds_until_us: dict[str, int] = {}
        self._fresh_until_us = 0
        self._motions = {name: AxisMotion() for name in POSITIONS}
        self._since_us, self._due_us = 0, 0.0  # the times for which `current` is right

    @property
    def job(self) -> str | None:
        return self.current.job if self.current else None

    def receive(
        self, message: ContextMessage, arrived_us: int, stale_s: float | None = None
    ) -> None:
        """Take a message of the cell's equipment, whose readings hold for `stale_s`."""
        if len(self._waiting) >= MAX_WAITING:
            raise InputError(f"{MAX_WAITING} messages already wait for their time")
        if message.signals:
            message = replace(message, signals=self.signals.admit(message.signals, arrived_us))
        t_us = self.replay(message, arrived_us, stale_s)
        for name, motion in self._motions.items():
            if (mm := getattr(message, name)) is not UNSET and not message.repeat:
                motion.add(t_us, mm, arrived_us)
                self._due_us = 0

    def replay(self, message: ContextMessage, arrived_us: int, stale_s: float | None = None) -> int:
        """Take a message that came with the frames, as it is; return when it takes effect."""
        t_us = arrived_us if message.t_us is None else int(message.t_us)
        until_us = t_us + int((stale_s or self._stale_s) * 1e6)
        insort(self._waiting, (t_us, until_us, message), key=itemgetter(0))
        self._due_us = min(self._due_us, t_us)
        return t_us

    def set_job(self, job: str | None) -> None:
        """Follow a job started or ended by hand, which says nothing about the other fields."""
        self._said = replace(self._said or Context(stale=True), job=job)
        self.current = replace(self.current or self._said, job=job)

    def end_job(self, t_us: int) -> None:
        self.set_job(None)
        self._job_changed(None, t_us)

    def join(self, t_us: Sequence[int]) -> list[Context | None]:
        """The context in force at each of these ascending times."""
        joined: list[Context | None] = []
        while (done := len(joined)) < len(t_us):
            context = self.advance(t_us[done])
            joined += [context] * (bisect_left(t_us, self._due_us, done + 1) - done)
        return joined

    def advance(self, t_us: int) -> Context | None:
        if not self._since_us <= t_us < self._due_us:
            while self._waiting and self._waiting[0][0] <= t_us:
                self._apply(*self._waiting.pop(0))
            self._since_us = t_us
            self._due_us = self._waiting[0][0] if self._waiting else math.inf
            if self._said and (context := self._as_of(self._said, t_us)) != self.current:
                self.current = context
        return self.current

    def shift(self, step_us: int) -> None:
        """Follow a step of the wall clock."""
        self._fresh_until_us += step_us
        for times in (self._set_us, self._holds_until_us):
            times.update({name: t_us + step_us for name, t_us in times.items()})
        self._waiting = [(at + step_us, until + step_us, it) for at, until, it in self._waiting]
        self._motions = {name: AxisMotion() for name in POSITIONS}
        self.signals.shift(step_us)
        self._due_us = 0

    def _apply(self, t_us: int, until_us: int, message: ContextMessage) -> None:
        changes: dict[str, Any] = {}
        for name in FIELDS:
            # A message that arrives late may not undo a newer one.
            if (value := getattr(message, name)) is not UNSET and t_us >= self._set_us.get(name, 0):
                is_text = isinstance(value, str) or (name == "job" and value is not None)
                changes[name] = bare(str(value)) if is_text else value
                self._set_us[name] = t_us
                if name in AGEING:
                    self._holds_until_us[name] = until_us
        self._said = replace(self._said or Context(stale=True), **changes)
        self._fresh_until_us = max(self._fresh_until_us, until_us)
        if (job := self._said.job) != self.job:
            self.set_job(job)
            self.signals.forget_stopped(t_us)
            self._job_changed(job, t_us)
        self.applied(message, job, t_us)
        if message.signals is not UNSET:
            self.signals.set(message.signals, t_us, until_us)

    def _as_of(self, said: Context, t_us: int) -> Context:
        """Also brings `_due_us` forward to when this changes by itself."""
        fresh_us = min(t_us, self._fresh_until_us)
        changes: dict[str, Any] = {"stale": t_us > fresh_us}
        ends_us = [self._due_us]
        if t_us == fresh_us:
            ends_us.append(self._fresh_until_us + 1)
        for name, until_us in self._holds_until_us.items():
            if until_us < fresh_us:
                changes[name] = None
            elif until_us >= t_us:
                ends_us.append(until_us + 1)
                motion = self._motions.get(name)
                if motion and (mm := motion.at(t_us, getattr(said, name))) is not None:
                    changes[name] = mm
                    ends_us.append(t_us + _MOTION_STEP_US)
        changes["signals"], signals_end_us = self.signals.at(t_us)
        self._due_us = min(signals_end_us, *ends_us)
        return replace(said, **changes)


def bare(text: str) -> str | None:
    """A PLC pads a text with spaces or NULs, leaves old letters after a NUL, and has no null."""
    return text.lstrip("\0").partition("\0")[0].strip(_PADDING) or None
