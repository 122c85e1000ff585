"""The life of alarms: raised, cleared and acknowledged, each step a numbered revision."""

from collections.abc import Callable, Sequence
from itertools import count, islice
from typing import Any

from msgspec.structs import replace

from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import Alarm, AlarmCounts, AlarmKind

MAX_UNACKNOWLEDGED = 100_000
_LISTED, _REMEMBERED = 20, 1000


class AlarmBook:
    """At most one alarm of each kind is active, or of each measure where it names one."""

    def __init__(
        self, run: str, announce: Callable[[Alarm], None], clock: Callable[[], int] = now_us
    ) -> None:
        self.now_us = clock
        self.active: dict[str, Alarm] = {}
        self.raised: dict[str, int] = {}
        self._run, self._announce = run, announce
        self._numbers = count(1)
        self._unacknowledged: dict[str, None] = {}
        self._latest: dict[str, Alarm] = {}

    def resume(self, left_active: Sequence[Alarm], unacknowledged: Sequence[str]) -> None:
        """Take over from an earlier run, whose episodes this one cannot follow."""
        self._unacknowledged = dict.fromkeys(unacknowledged[-MAX_UNACKNOWLEDGED:])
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
            raised_us=self.now_us(),
            **facts,
        )
        self.active[alarm.measure or kind] = alarm
        self.raised[kind] = self.raised.get(kind, 0) + 1
        _remember(self._unacknowledged, alarm_id, None, MAX_UNACKNOWLEDGED)
        self._announce(alarm)

    def clear(self, kind: AlarmKind, measure: str | None = None, **facts: Any) -> None:
        self._revise(
            self.active.pop(measure or kind), state="cleared", cleared_us=self.now_us(), **facts
        )

    def acknowledge(self, stored: Alarm, by: str, t_us: int) -> None:
        """Acknowledging does not clear: the episode may go on."""
        self._unacknowledged.pop(stored.id, None)
        active = self.active.get(stored.measure or stored.kind)
        alarm = active if active and active.id == stored.id else self._latest.get(stored.id, stored)
        if alarm.acknowledged_us is None:
            revised = self._revise(
                alarm, state="acknowledged", acknowledged_by=by, acknowledged_us=t_us
            )
            if alarm is active:
                self.active[alarm.measure or alarm.kind] = revised

    def counts(self, undelivered: int) -> AlarmCounts:
        active = [alarm.id for alarm in self.active.values()]
        newest = list(islice(reversed(self._unacknowledged), _LISTED))[::-1]
        kinds = list(dict.fromkeys(alarm.kind for alarm in self.active.values()))
        return AlarmCounts(active, newest, len(self._unacknowledged), undelivered, kinds)

    def _revise(self, alarm: Alarm, **facts: Any) -> Alarm:
        revised = replace(alarm, revision=alarm.revision + 1, **facts)
        _remember(self._latest, alarm.id, revised, _REMEMBERED)  # the stored one may lag
        self._announce(revised)
        return revised


def _remember(newest: dict[str, Any], key: str, value: object, most: int) -> None:
    newest[key] = value
    if len(newest) > most:
        del newest[next(iter(newest))]
