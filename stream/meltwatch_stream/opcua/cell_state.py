"""What a PLC is shown: the cell as its messages describe it, and nothing good once they stop."""

import math
from collections.abc import Callable
from typing import Any, get_args

from meltwatch_stream.messages import (
    LOSS_CAUSES,
    SILENT_S,
    Alarm,
    AlarmKind,
    FrameMessage,
    Status,
    Verdict,
)
from meltwatch_stream.opcua.variables import STATES, VERDICTS

FRESH_S = 0.5
_WORST_FIRST: tuple[Verdict, ...] = ("defect", "unknown")
_MAX_ALARMS = 100


class CellState:
    """Times are monotonic seconds: when a frame was taken or a message made, not when it came."""

    def __init__(self, hold_s: float, find_alarm: Callable[[str], Alarm | None]) -> None:
        self._hold_s, self._find_alarm = hold_s, find_alarm
        self._status: Status | None = None
        self._status_s = self._fresh_until_s = -math.inf
        self._frame: FrameMessage | None = None
        self._last_of: dict[Verdict, tuple[FrameMessage, float]] = {}
        self._alarms: dict[str, Alarm] = {}
        self._active: dict[str, None] = {}
        self._heartbeat = 0

    def hear(self, message: FrameMessage | Alarm | Status, made_s: float, now_s: float) -> None:
        if isinstance(message, FrameMessage):
            # A slow camera's verdict must last until its next frame.
            period_s = 1 / self._status.fps if self._status and self._status.fps else 0
            self._frame = message
            self._fresh_until_s = made_s + min(max(FRESH_S, 2.5 * period_s), SILENT_S)
            self._last_of[message.verdict] = message, now_s  # a late defect is held in full too
        elif isinstance(message, Alarm):
            self._hear_alarm(message)
        else:
            self._hear_status(message, made_s)

    def values(self, now_s: float, broker_problem: str | None) -> dict[str, Any]:
        """The outputs that are known now, by name."""
        status = self._status
        if broker_problem:
            return self._offline(broker_problem)
        if status and status.state == "offline":
            return self._offline("the monitor has stopped; start it again")
        if not status or now_s - self._status_s > SILENT_S:
            return self._offline("no fresh status from the monitor; check that it runs")
        self._heartbeat += 1
        newest = self._frame if now_s <= self._fresh_until_s else None
        shown = self._held(now_s) or newest
        verdict = shown.verdict if shown else "unknown"
        if verdict != "defect" and status.state == "fault":
            verdict = "unknown"
        return {
            "Monitor.Heartbeat": self._heartbeat,
            "Monitor.Online": True,
            "Monitor.State": STATES.index(status.state),
            "Monitor.Run": status.run,
            "Monitor.Recipe": status.recipe or "",
            "Monitor.Model": status.model or "",
            "Monitor.Job": (status.context and status.context.job) or "",
            "Monitor.Drift": status.drift,
            "Result.Good": verdict == "ok" and not self._active,
            "Result.Verdict": VERDICTS.index(verdict),
            **(_result(shown) if shown else {}),
            **(_pool(newest) if newest else {}),
            **self._alarm_values(),
            **_counts(status),
        }

    def _offline(self, reason: str) -> dict[str, Any]:
        # Real values, not bad quality: many PLCs keep the last value when the quality is bad.
        return {
            "Monitor.Heartbeat": self._heartbeat,
            "Monitor.Online": False,
            "Monitor.State": STATES.index("offline"),
            "Result.Good": False,
            "Result.Verdict": VERDICTS.index("unknown"),
            "Alarm.Active": True,
            "Alarm.Id": "",
            "Alarm.Kind": "offline",
            "Alarm.Hint": reason,
        }

    def _held(self, now_s: float) -> FrameMessage | None:
        for verdict in _WORST_FIRST:
            frame, heard_s = self._last_of.get(verdict, (None, -math.inf))
            if now_s - heard_s <= self._hold_s:
                return frame
        return None

    def _hear_alarm(self, alarm: Alarm) -> None:
        if (known := self._alarms.get(alarm.id)) and known.revision >= alarm.revision:
            return
        self._remember(alarm)
        if alarm.cleared_us is None:
            self._active[alarm.id] = None
        else:
            self._active.pop(alarm.id, None)

    def _hear_status(self, status: Status, made_s: float) -> None:
        self._status, self._status_s = status, made_s
        listed = status.alarms.active if status.alarms else []
        for alarm_id in listed:
            if alarm_id not in self._alarms and (stored := self._find_alarm(alarm_id)):
                self._remember(stored)  # it was raised before we listened
        self._active = dict.fromkeys(listed)

    def _remember(self, alarm: Alarm) -> None:
        self._alarms[alarm.id] = alarm
        if len(self._alarms) > _MAX_ALARMS:
            del self._alarms[next(iter(self._alarms))]

    def _alarm_values(self) -> dict[str, Any]:
        kinds = {self._alarms[each].kind for each in self._active if each in self._alarms}
        newest_id = next(reversed(self._active), "")
        newest = self._alarms.get(newest_id)
        return {
            "Alarm.Active": bool(self._active),
            "Alarm.Id": newest_id,
            "Alarm.Kind": newest.kind if newest else "",
            "Alarm.Hint": newest.hint if newest else "",
            **{f"Alarm.{kind.title()}": kind in kinds for kind in get_args(AlarmKind)},
        }


def _result(frame: FrameMessage) -> dict[str, Any]:
    return {"Result.Score": frame.score, "Result.Class": frame.kind or "", "Result.Seq": frame.seq}


def _pool(frame: FrameMessage) -> dict[str, Any]:
    pool = frame.pool
    return {
        "Pool.Width": pool.width if pool else 0.0,
        "Pool.Length": pool.length if pool else 0.0,
        "Pool.Area": pool.area if pool else 0.0,
        "Pool.Unit": pool.unit if pool else "",
    }


def _counts(status: Status) -> dict[str, Any]:
    frames, alarms = status.frames, status.alarms
    if not (frames and alarms):
        return {}
    return {
        "Alarm.Unacknowledged": alarms.unacknowledged_count,
        "Frames.Seen": frames.seen,
        "Frames.Judged": frames.judged,
        "Frames.Lost": sum(frames.lost.values()),
        **{f"Frames.{cause.title()}": frames.lost.get(cause, 0) for cause in LOSS_CAUSES},
        "Frames.Unpublished": frames.unpublished,
    }
