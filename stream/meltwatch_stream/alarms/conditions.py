"""The alarms about the monitor's own sight: camera, picture, optics, model, inputs and more."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.alarms.sensors import MissingSignals
from meltwatch_stream.judging.optics import View
from meltwatch_stream.judging.verdicts import Verdicts
from meltwatch_stream.messages import AlarmKind, Context, FrameMessage
from meltwatch_stream.settings import Settings
from meltwatch_stream.sources.source import Batch

FAULT_KINDS: tuple[AlarmKind, ...] = ("camera", "picture", "model", "blind", "sensor")
"""While one of these holds, the process is not being monitored."""

# Time spent on frames that cannot be judged adds up, and good frames forgive a quarter of theirs.
# So half a second of such frames is a fault, and so is a lasting share of over a fifth.
_UNJUDGED_S, _FORGIVEN, _MOST_PER_BATCH_S = 0.5, 0.25, 0.3
_UNSEEN_LASER_S = 1.5
_LOSS_SHARE = 0.01
_LOSS_CLEAR_S = 5.0
_LOSS_HINTS = {
    "overrun": "this computer did not keep up; close other programs, or lower the frame rate",
    "dropped": "they never came from the camera; check its cable and network",
    "incomplete": "they came incomplete; check the camera's cable and network",
    "unreadable": "they could not be read; check the camera's pixel format, or the files",
}
log = logging.getLogger("meltwatch")


class Conditions:
    """A condition raises its alarm while it holds, and clears it after a calm."""

    def __init__(
        self,
        settings: Settings,
        book: AlarmBook,
        clip: Callable[[float, float], None],
        now_s: float,
    ) -> None:
        self.faults: dict[AlarmKind, str] = {}
        self.lit_s = -math.inf
        self._book, self._clip = book, clip
        self._clear_s, self._max_idle_s = settings.alarms.clear_s, settings.laser.max_idle_s
        self._camera: str | None = None
        self._frame: tuple[AlarmKind, str] | None = None
        self._frame_s = self._no_job_s = self._no_laser_s = now_s
        self._unjudged_s = 0.0
        self._loss: str | None = None
        self._storage: str | None = None
        self._input: str | None = None
        self._expected: Collection[str] = ()
        self._missing = MissingSignals()
        self.view = self._worst_view = View()
        self._last: dict[AlarmKind, tuple[float, dict[str, Any]]] = {}

    def observe(self, batch: Batch, verdicts: Verdicts) -> None:
        self._camera = batch.fault
        if verdicts.messages:
            span_s = min(max(verdicts.at_s[-1] - self._frame_s, 0), _MOST_PER_BATCH_S)
            share = verdicts.problem_share
            unjudged_s = self._unjudged_s + span_s * (share - _FORGIVEN * (1 - share))
            self._unjudged_s = min(max(unjudged_s, 0), _UNJUDGED_S + _FORGIVEN / 4)
            self._frame, self._frame_s = verdicts.problem or self._frame, verdicts.at_s[-1]
            if any(frame.verdict != "idle" for frame in verdicts.messages):
                self.lit_s = self._frame_s
            last = verdicts.messages[-1]
            if hint := self._missing.observe(self._expected, self._frame_s, last):
                self._hold("sensor", hint, self._frame_s, last.seq, last.context, last.t_us)
            # Here and not in `review`, which a quick replay may outrun.
            for place, view in verdicts.views or [(0, View())]:
                self._see(view, verdicts.at_s[place], verdicts.messages[place])

    def _see(self, view: View, at_s: float, frame: FrameMessage) -> None:
        if view.blocks and not self.view.blocks:
            self._calm("optics", math.inf)  # an acknowledged lesser alarm must not hide this one
        self.view = view
        if view.hint:
            if "optics" not in self._book.active or view.excess >= self._worst_view.excess:
                self._worst_view = view
            self._hold("optics", view.hint, at_s, frame.seq, frame.context, frame.t_us)

    def observe_inputs(self, trouble: str | None, expected_signals: Collection[str]) -> None:
        self._input, self._expected = trouble, expected_signals

    def observe_losses(self, seen: int, lost: Counter[str]) -> None:
        """Take the counts of the last second; `lost` is by cause."""
        self._loss = None
        if lost.total() > _LOSS_SHARE * seen:
            cause = _LOSS_HINTS[lost.most_common(1)[0][0]]
            self._loss = f"{lost.total()} of {seen} frames went unjudged in a second: {cause}"

    def observe_storage(self, problem: str | None) -> None:
        self._storage = problem

    def review(
        self, now_s: float, seq: int, context: Context | None, fps: float | None, drift: str | None
    ) -> None:
        texts: dict[AlarmKind, str | None] = {
            "camera": self._camera,
            "picture": None,
            "model": None,
            "blind": self._blind(now_s, context, fps),
            "loss": self._loss,
            "storage": self._storage,
            "input": self._input,
            "sensor": self._missing.hint if now_s - self.lit_s < _UNSEEN_LASER_S else None,
            "optics": self.view.hint,
            "drift": None if self.view.hint else drift,
        }
        if now_s - self._frame_s > max(_UNSEEN_LASER_S, 3 / (fps or 10)):
            self._unjudged_s = 0  # a triggered camera's last frame says nothing about now
        if self._frame and self._unjudged_s >= _UNJUDGED_S and not self._camera:
            texts[self._frame[0]] = self._frame[1]
        for kind, text in texts.items():
            if text is None:
                self._calm(kind, now_s)
            else:
                self._hold(kind, text, now_s, seq, context, self._book.now_us())

    def close(self) -> None:
        for kind in list(self._last):
            self._calm(kind, math.inf)

    def _blind(self, now_s: float, context: Context | None, fps: float | None) -> str | None:
        if context is None or context.job is None:
            self._no_job_s = now_s
        if context is None or context.stale or not context.laser_on:
            self._no_laser_s = now_s
        if self._camera:
            return None
        if now_s - max(self._frame_s, self._no_laser_s) > max(_UNSEEN_LASER_S, 3 / (fps or 10)):
            return "the laser is on, but the camera sends no frames; check its trigger"
        if now_s - max(self.lit_s, self._no_job_s) > self._max_idle_s:
            return (
                f"a job is open, but no pool was seen for {self._max_idle_s:g} s; check for a "
                "blocked window, or end the job"
            )
        return None

    def _hold(
        self, kind: AlarmKind, text: str, now_s: float, seq: int, context: Context | None, t_us: int
    ) -> None:
        facts = {"last_seq": seq, "last_us": t_us, "hint": text}
        if kind == "optics":  # the record keeps the largest change, not the way back from it
            facts["hint"] = self._worst_view.hint
        self._last[kind] = now_s, facts
        if kind in FAULT_KINDS or (kind == "optics" and self.view.blocks):
            self.faults[kind] = text
        else:
            self.faults.pop(kind, None)
        if kind not in self._book.active:
            log.warning("%s", text)
            if kind not in ("loss", "input", "storage"):  # pictures say nothing about these
                self._clip(now_s - _UNJUDGED_S, now_s)
            first = {"first_seq": seq, "first_us": facts["last_us"]}
            self._book.raise_alarm(kind, context=context, **first, **facts)

    def _calm(self, kind: AlarmKind, now_s: float) -> None:
        self.faults.pop(kind, None)
        calm_s = max(self._clear_s, _LOSS_CLEAR_S) if kind in ("loss", "storage") else self._clear_s
        if kind in self._last and now_s - self._last[kind][0] > calm_s:
            self._book.clear(kind, **self._last.pop(kind)[1])
