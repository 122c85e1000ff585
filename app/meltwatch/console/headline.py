"""The one word that an operator reads from across the room. Only proof of life earns green."""

from typing import Literal, NamedTuple

from meltwatch.console.cells import RECENT_S, ConsoleCell
from meltwatch.report.wording import clock, counted, sentence
from meltwatch_stream.messages import Alarm, FrameMessage, Status


class Headline(NamedTuple):
    tone: Literal["ok", "defect", "warning", "idle", "dead"]
    word: str
    detail: str


def headline(
    cell: ConsoleCell, broker_problem: str | None, frame: FrameMessage | None = None
) -> Headline:
    """How a cell is doing; `frame` is the one on show, if that is fresh."""
    status = cell.status
    if broker_problem:
        return Headline("dead", "No broker", f"{broker_problem}. No flag or alarm is arriving.")
    if status is None:
        detail = "This cell has not reported. Start it with: meltwatch run"
        return Headline("dead", "Not monitored", detail)
    if status.state == "offline":
        return Headline("dead", "Not monitored", "The monitor has stopped, or lost the broker.")
    if not cell.is_alive:
        detail = f"No status since {clock(status.t_us)}: the monitor or the broker is stuck."
        return Headline("dead", "Not monitored", detail)
    return _trouble(status, cell.alarms) or _verdict(status, frame, cell.recent_flags)


def _trouble(status: Status, alarms: list[Alarm]) -> Headline | None:
    for alarm in alarms:
        if alarm.kind == "defect":
            return Headline("defect", "Defect", sentence(alarm.hint))
    if status.faults or status.state == "fault":
        return Headline("warning", "Fault", " ".join(map(sentence, status.faults)))
    if alarms:
        return Headline("warning", f"{alarms[0].kind.title()} alarm", sentence(alarms[0].hint))
    if status.alarms and status.alarms.active:
        return Headline(
            "warning", "Alarm", f"{counted(len(status.alarms.active), 'alarm')} active."
        )
    return None


def _verdict(status: Status, frame: FrameMessage | None, recent_flags: int) -> Headline:
    if status.state == "starting":
        return Headline("idle", "Starting", "The monitor is waiting for its first frame.")
    if status.state == "idle" or (frame and frame.verdict == "idle"):
        return Headline("idle", "Laser off", "There is no pool to judge.")
    if status.model is None:
        return Headline("idle", "No model", "The pool is measured and recorded, but not judged.")
    if frame and frame.verdict == "unknown":
        return Headline("warning", "No verdict", "This frame could not be judged.")
    if frame and frame.defect:
        return Headline("warning", "Flagged", f"This frame looks like {frame.kind}; no alarm yet.")
    details = ["No active alarm"]
    if waiting := status.alarms and status.alarms.unacknowledged_count:
        details.append(f"{waiting:,} not acknowledged")
    if recent_flags:
        details.append(f"{counted(recent_flags, 'frame')} flagged in the last {RECENT_S} s")
    return Headline("ok", "OK", "; ".join(details) + ".")
