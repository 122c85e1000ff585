"""What a PLC is shown: the cell as its messages describe it, and nothing good once they stop."""

import math
from collections.abc import Callable
from typing import Any, get_args

from meltwatch_stream.health import CellHealth
from meltwatch_stream.messages import (
    LOSS_CAUSES,
    SILENT_S,
    Alarm,
    AlarmKind,
    FrameMessage,
    Status,
    Verdict,
)
from meltwatch_stream.opcua.variables import POOL_VARIABLES, STATES, VERDICTS

FRESH_S = 0.5
_WORST_FIRST: tuple[Verdict, ...] = ("defect", "unknown")


class CellState:
    """Times are monotonic seconds: when a frame was taken or a message made, not when it came."""

    def __init__(self, hold_s: float, find_alarm: Callable[[str], Alarm | None]) -> None:
        self._hold_s, self._fresh_until_s = hold_s, -math.inf
        self._health = CellHealth(find_alarm=find_alarm, any_clock=False)
        self._frame: FrameMessage | None = None
        self._last_of: dict[Verdict, tuple[FrameMessage, float]] = {}
        self._heartbeat = 0

    def hear(self, message: FrameMessage | Alarm | Status, made_s: float, now_s: float) -> None:
        if isinstance(message, FrameMessage):
            # A slow camera's verdict must last until its next frame.
            status = self._health.status
            period_s = 1 / status.fps if status and status.fps else 0
            self._frame = message
            self._fresh_until_s = made_s + min(max(FRESH_S, 2.5 * period_s), SILENT_S)
            self._last_of[message.verdict] = message, now_s  # a late defect is held in full too
        elif isinstance(message, Alarm):
            self._health.hear_alarm(message, now_s)
        else:
            self._health.hear_status(message, now_s - made_s, now_s)

    def values(self, now_s: float, broker_problem: str | None) -> dict[str, Any]:
        """The outputs that are known now, by name."""
        status, outage = self._health.status, self._health.outage(now_s, broker_problem)
        if outage == "stopped":
            return self._offline("the monitor has stopped; start it again")
        if outage or not status:
            silence = "no fresh status from the monitor; check that it runs"
            return self._offline(broker_problem or silence)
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
            "Result.Good": self._health.condition(now_s, broker_problem, verdict) == "ok",
            "Result.Verdict": VERDICTS.index(verdict),
            **(_result(shown) if shown else {}),
            **(_pool(newest) if newest else {}),
            **_alarms(self._health.alarms(now_s)),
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


def _alarms(active: dict[str, Alarm | None]) -> dict[str, Any]:
    kinds = {alarm.kind for alarm in active.values() if alarm}
    newest_id, newest = next(reversed(active.items()), ("", None))
    return {
        "Alarm.Active": bool(active),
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
        **{each: float(getattr(pool, name, 0) or 0) for each, name in POOL_VARIABLES.items()},
        "Pool.Celsius": bool(pool and pool.celsius),
        "Pool.Problem": frame.pool_problem or "",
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
