"""The one word that an operator reads from across the room. Only proof of life earns green."""

import time
from typing import Literal, NamedTuple

from meltwatch.console.cells import RECENT_S, ConsoleCell
from meltwatch.report.wording import clock, counted, sentence
from meltwatch_stream.health import Condition
from meltwatch_stream.messages import FrameMessage


class Headline(NamedTuple):
    tone: Literal["ok", "defect", "warning", "idle", "dead"]
    word: str
    detail: str


_PLAIN: dict[Condition, Headline] = {
    "unheard": Headline("dead", "Not monitored", "This cell's monitor has not reported."),
    "stopped": Headline("dead", "Not monitored", "The monitor has stopped, or lost the broker."),
    "starting": Headline("idle", "Starting", "The monitor is waiting for its first frame."),
    "idle": Headline("idle", "Laser off", "There is no pool to judge."),
    "no model": Headline("idle", "No model", "The pool is measured and recorded, but not judged."),
    "unknown": Headline("warning", "No verdict", "This frame could not be judged."),
}


def headline(
    cell: ConsoleCell, broker_problem: str | None, frame: FrameMessage | None = None
) -> Headline:
    """How a cell is doing; `frame` is the one on show, if that is fresh."""
    now_s = time.monotonic()
    condition = cell.health.condition(now_s, broker_problem, frame.verdict if frame else None)
    status, alarms = cell.status, cell.health.alarms(now_s)
    if condition == "no broker":
        return Headline("dead", "No broker", f"{broker_problem}. No flag or alarm is arriving.")
    if condition in _PLAIN or status is None:
        return _PLAIN[condition]
    heard = [alarm for alarm in alarms.values() if alarm]
    match condition:
        case "silent":
            detail = f"No status since {clock(status.t_us)}: the monitor or the broker is stuck."
            return Headline("dead", "Not monitored", detail)
        case "defect":
            hints = {alarm.kind: alarm.hint for alarm in heard}
            return Headline("defect", "Defect", sentence(hints.get("defect", "an alarm is active")))
        case "fault":
            return Headline("warning", "Fault", " ".join(map(sentence, status.faults)))
        case "alarm" if heard:
            return Headline("warning", f"{heard[0].kind.title()} alarm", sentence(heard[0].hint))
        case "flagged" if frame:
            detail = f"This frame looks like {frame.kind}; no alarm yet."
            return Headline("warning", "Flagged", detail)
        case "ok":
            details = ["No active alarm"]
            if waiting := status.alarms and status.alarms.unacknowledged_count:
                details.append(f"{waiting:,} not acknowledged")
            if flags := cell.recent_flags:
                details.append(f"{counted(flags, 'frame')} flagged in the last {RECENT_S} s")
            return Headline("ok", "OK", "; ".join(details) + ".")
    return Headline("warning", "Alarm", f"{counted(len(alarms), 'alarm')} active.")
