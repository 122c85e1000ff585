"""The server's variables: each one's name, OPC UA type and meaning."""

from typing import Literal, NamedTuple, get_args

from meltwatch_stream.measures import POOL_MEASURES
from meltwatch_stream.messages import LOSS_CAUSES, AlarmKind, State, Verdict

NAMESPACE = "urn:meltwatch:cell"

# 0 is never good news, since a PLC's memory starts at 0.
STATES: tuple[State, ...] = ("offline", "starting", "idle", "monitoring", "fault")
VERDICTS: tuple[Verdict, ...] = ("unknown", "ok", "defect", "idle")


class Variable(NamedTuple):
    type: Literal["Boolean", "Int16", "Int32", "UInt32", "Double", "String"]
    meaning: str


def _numbered(names: tuple[str, ...]) -> str:
    return ", ".join(f"{number} {name}" for number, name in enumerate(names))


POOL_VARIABLES = {f"Pool.{name.title().replace('_', '')}": name for name in POOL_MEASURES}
CELL = {
    "Monitor.Heartbeat": Variable("UInt32", "Counts up while the monitor is online."),
    "Monitor.Online": Variable("Boolean", "The monitor is heard."),
    "Monitor.State": Variable("Int16", _numbered(STATES)),
    "Monitor.Run": Variable("String", "The run's id; the counters start at 0 in each run."),
    "Monitor.Recipe": Variable("String", "The recipe in force."),
    "Monitor.Model": Variable("String", "The active model's id."),
    "Monitor.Job": Variable("String", "The open job."),
    "Monitor.Drift": Variable("Double", "Shift from the training frames; above 1 is drift."),
    "Result.Good": Variable("Boolean", "Monitoring, with a fresh ok and no active alarm."),
    "Result.Verdict": Variable("Int16", _numbered(VERDICTS)),
    "Result.Score": Variable("Double", "The score of the frame that gave the verdict."),
    "Result.Class": Variable("String", "Its kind of defect."),
    "Result.Seq": Variable("UInt32", "Its seq."),
    **{
        variable: Variable("Double", "Of the newest frame; 0 where it has none.")
        for variable in POOL_VARIABLES
    },
    "Pool.Celsius": Variable("Boolean", "Peak and Mean are in °C, not in counts."),
    "Pool.Problem": Variable("String", "Why the newest frame's pool was not measured."),
    "Pool.Unit": Variable("String", "mm given a scale, else px."),
    "Alarm.Active": Variable("Boolean", "An alarm is active, or the monitor is offline."),
    "Alarm.Unacknowledged": Variable("UInt32", "How many alarms wait to be acknowledged."),
    "Alarm.Id": Variable("String", "The newest active alarm."),
    "Alarm.Kind": Variable("String", "Its kind, or offline."),
    "Alarm.Hint": Variable("String", "Its likely cause."),
    **{
        f"Alarm.{kind.title()}": Variable("Boolean", f"An alarm of kind {kind} is active.")
        for kind in get_args(AlarmKind)
    },
    "Frames.Seen": Variable("UInt32", "Frames that the camera took in this run."),
    "Frames.Judged": Variable("UInt32", "Frames that got a verdict."),
    "Frames.Lost": Variable("UInt32", "Frames that got none."),
    **{
        f"Frames.{cause.title()}": Variable("UInt32", f"Frames lost as {cause}.")
        for cause in LOSS_CAUSES
    },
    "Frames.Unpublished": Variable("UInt32", "Verdicts that missed the broker."),
}

OUTPUTS = CELL | {
    "Command.Busy": Variable("Boolean", "A command is being carried out."),
    "Command.Ok": Variable("Boolean", "All commands since Busy last rose succeeded."),
    "Command.Message": Variable("String", "What each did, or why it failed."),
}

CONTEXT = {
    "Context.Job": ("job", Variable("String", "Opens a job; empty ends it.")),
    "Context.Layer": ("layer", Variable("Int32", "The layer's number.")),
    "Context.Track": ("track", Variable("Int32", "The track's number.")),
    "Context.X": ("x_mm", Variable("Double", "mm")),
    "Context.Y": ("y_mm", Variable("Double", "mm")),
    "Context.Z": ("z_mm", Variable("Double", "mm")),
    "Context.LaserOn": ("laser_on", Variable("Boolean", "Whether the laser emits.")),
    "Context.Power": ("power_w", Variable("Double", "W")),
    "Context.Feed": ("feed_mm_s", Variable("Double", "mm/s")),
    "Context.Standoff": ("standoff_mm", Variable("Double", "mm")),
}
"""Each with its field of the `context` message."""

INPUTS = {
    **{name: variable for name, (_, variable) in CONTEXT.items()},
    "Command.Recipe": Variable("String", "Selects this recipe."),
    "Command.AcknowledgeAll": Variable("Boolean", "Going to true acknowledges every alarm."),
    "Command.AcknowledgeId": Variable("String", "A new id acknowledges that alarm."),
    "Command.ExpectJob": Variable("String", "Unless empty, commands need this job to be open."),
    "Command.ExpectRecipe": Variable("String", "Unless empty, they need this recipe selected."),
    "Command.ExpectModel": Variable("String", "Unless empty, they need this model active."),
}
