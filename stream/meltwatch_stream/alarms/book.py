"""The life of alarms: raised, cleared and acknowledged, each step a numbered revision."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from msgspec.structs import replace

from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import Alarm, AlarmCounts, AlarmKind

LISTED = 20


class AlarmBook:
    """At most one alarm of each kind is active."""

    def __init__(self, run: str, announce: Callable[[Alarm], None]) -> None:
        self.active: dict[AlarmKind, Alarm] = {}
        self.raised: dict[str, int] = {}
        self._run, self._announce = run, announce
        self._numbers = count(1)
        self._unacknowledged: list[str] = []
        self._unacknowledged_count = 0

    def resume(
        self, left_active: Sequence[Alarm], unacknowledged: Sequence[str], total: int
    ) -> None:
        """Take over from an earlier run, whose episodes this one cannot follow."""
        self._unacknowledged, self._unacknowledged_count = list(unacknowledged), total
        for alarm in left_active:
            self._revise(alarm, state="cleared", cleared_us=now_us())

    def raise_alarm(self, kind: AlarmKind, **facts: Any) -> None:
        alarm_id = f"{self._run}-{next(self._numbers)}"
        alarm = Alarm(
            id=alarm_id,
            revision=1,
            state="raised",
            kind=kind,
            run=self._run,
            raised_us=now_us(),
            **facts,
        )
        self.active[kind] = alarm
        self.raised[kind] = self.raised.get(kind, 0) + 1
        self._unacknowledged = [*self._unacknowledged[1 - LISTED :], alarm_id]
        self._unacknowledged_count += 1
        self._announce(alarm)

    def clear(self, kind: AlarmKind, **facts: Any) -> None:
        self._revise(self.active.pop(kind), state="cleared", cleared_us=now_us(), **facts)

    def acknowledge(self, stored: Alarm, by: str, t_us: int) -> None:
        """Acknowledging does not clear: the episode may go on."""
        active = self.active.get(stored.kind)
        facts = {"state": "acknowledged", "acknowledged_by": by, "acknowledged_us": t_us}
        if active is not None and active.id == stored.id:
            self.active[stored.kind] = self._revise(active, **facts)
        else:
            self._revise(stored, **facts)
        self._unacknowledged = [each for each in self._unacknowledged if each != stored.id]
        self._unacknowledged_count -= 1

    def counts(self, undelivered: int) -> AlarmCounts:
        active = [alarm.id for alarm in self.active.values()]
        return AlarmCounts(active, self._unacknowledged, self._unacknowledged_count, undelivered)

    def _revise(self, alarm: Alarm, **facts: Any) -> Alarm:
        revised = replace(alarm, revision=alarm.revision + 1, **facts)
        self._announce(revised)
        return revised
