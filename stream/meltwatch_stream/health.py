"""Whether a cell is alive and good, from its messages: one rule for `watch`, console and PLC."""

import math
from collections.abc import Callable
from typing import Literal, TypeAlias

from meltwatch_stream.messages import SILENT_S, Alarm, Status, Verdict

Outage: TypeAlias = Literal["no broker", "unheard", "stopped", "silent"]
Condition: TypeAlias = Literal[
    Outage, "defect", "fault", "alarm", "starting", "idle", "no model", "unknown", "flagged", "ok"
]
"""The first that applies is the cell's. `defect` is an alarm, and `flagged` just one frame."""

_MAX_ALARMS = 100


class CellHealth:
    """One thread feeds it, and others may read it. Times are monotonic seconds.

    An alarm shows for at least `hold_s`. `find_alarm` looks up one that was raised before we
    listened. With `any_clock`, a run of statuses counts as life however old they seem.
    """

    def __init__(
        self,
        hold_s: float = 0,
        find_alarm: Callable[[str], Alarm | None] = lambda _: None,
        any_clock: bool = True,
    ) -> None:
        self._hold_s, self._find_alarm, self._any_clock = hold_s, find_alarm, any_clock
        self.status: Status | None = None
        self._alive_s = self._heard_s = -math.inf
        self._known: dict[str, Alarm] = {}
        self._active: list[str] = []
        self._held: dict[str, float] = {}

    def hear_status(self, status: Status, age_s: float, now_s: float) -> None:
        # A retained status may be days old, and the cell's clock may be wrong: life shows in a
        # status that is recent by our clock, or that differs from one heard just before.
        before = self.status
        follows = before and before.t_us != status.t_us and now_s - self._heard_s < SILENT_S
        self._alive_s = now_s if follows and self._any_clock else now_s - abs(age_s)
        active = status.alarms.active if status.alarms else []
        for alarm_id in active:
            if alarm_id not in self._known and (stored := self._find_alarm(alarm_id)):
                self._remember(stored)
        self.status, self._heard_s, self._active = status, now_s, active

    def hear_alarm(self, alarm: Alarm, now_s: float) -> None:
        if (known := self._known.get(alarm.id)) and known.revision >= alarm.revision:
            return
        self._remember(alarm)
        if alarm.cleared_us is not None:
            self._active = [each for each in self._active if each != alarm.id]
        elif alarm.id not in self._active:
            self._active = [*self._active, alarm.id][-_MAX_ALARMS:]
            held = [*self._held.items(), (alarm.id, now_s + self._hold_s)]
            self._held = dict(held[-_MAX_ALARMS:])

    def alarms(self, now_s: float) -> dict[str, Alarm | None]:
        """Those that show, by id and oldest first. None is one that only `status` has named."""
        held = [each for each, until_s in self._held.items() if now_s < until_s]
        return {each: self._known.get(each) for each in (*self._active, *held)}

    def outage(self, now_s: float, broker_problem: str | None = None) -> Outage | None:
        """Why the cell does not count as alive, if it does not."""
        if broker_problem:
            return "no broker"
        if self.status is None:
            return "unheard"
        if self.status.state == "offline":
            return "stopped"
        return "silent" if now_s - self._alive_s > SILENT_S else None

    def condition(
        self, now_s: float, broker_problem: str | None, verdict: Verdict | None
    ) -> Condition:
        """Only `ok` is good. `verdict` is the fresh frame's; None if frames are not followed."""
        if outage := self.outage(now_s, broker_problem):
            return outage
        status, alarms = self.status, self.alarms(now_s)
        assert status
        kinds = [alarm.kind for alarm in alarms.values() if alarm]
        if None in alarms.values() and status.alarms:  # raised while we were not listening
            kinds += status.alarms.active_kinds
        if "defect" in kinds:
            return "defect"
        if status.faults or status.state == "fault":
            return "fault"
        if alarms:
            return "alarm"
        if status.state == "starting":
            return "starting"
        if "idle" in (status.state, verdict):
            return "idle"
        if status.model is None:
            return "no model"
        return "flagged" if verdict == "defect" else verdict or "ok"

    def _remember(self, alarm: Alarm) -> None:
        self._known[alarm.id] = alarm
        if len(self._known) > _MAX_ALARMS:
            del self._known[next(iter(self._known))]
