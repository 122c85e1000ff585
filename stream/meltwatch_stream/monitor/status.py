"""The `status` message, each second and whenever the state changes."""

import time

import msgspec

from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import State, Status
from meltwatch_stream.monitor.cell import Cell
from meltwatch_stream.outputs.metrics import Reading

STATUS_S = 1.0
_IDLE_AFTER_S = 1.0
_STARTING_S = 5.0  # after this, a triggered camera that has sent nothing is merely idle


class Reporter:
    reading: Reading
    """Replaced whole, so that other threads may read it."""

    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._started_s = self._counted_s = time.monotonic()
        self._counted = 0, 0
        self._measured_fps = 0.0
        self._latency_ms: float | None = None
        self._last_fps: float | None = None
        cell.detection.tune(cell.judge.recipe, self.fps)
        self.report()

    @property
    def fps(self) -> float | None:
        """How many frames are judged per second of the process, where that can be known."""
        stated = self._cell.stated_fps
        if self._cell.unpaced:
            return stated
        # The lower of the two asks fewer flags of an alarm, so it misses less.
        return min(filter(None, (stated, self._last_fps)), default=None)

    def review(self) -> None:
        cell, now_s = self._cell, time.monotonic()
        if due := now_s - self._counted_s >= STATUS_S:
            counters = cell.counters
            seen, judged = counters.seen - self._counted[0], counters.judged - self._counted[1]
            self._measured_fps = judged / (now_s - self._counted_s)
            self._last_fps = self._measured_fps or self._last_fps
            self._latency_ms = round(counters.worst_latency_s * 1000, 2) if judged else None
            self._counted_s, self._counted, counters.worst_latency_s = (
                now_s,
                (counters.seen, counters.judged),
                0,
            )
            cell.detection.conditions.observe_losses(seen, seen - judged)
        if due or self._headline() != self._reported:
            self.report()

    def report(self, offline: bool = False) -> None:
        cell = self._cell
        recipe, detection, recording = cell.judge.recipe, cell.detection, cell.recorder.report()
        self._reported = self._headline()
        status = Status(
            t_us=now_us(),
            state="offline" if offline else self._state(),
            run=cell.run,
            faults=list(detection.conditions.faults.values()),
            model=recipe.model.id if recipe.model else None,
            upcoming_model=recipe.upcoming.id if recipe.upcoming else None,
            shadow_model=recipe.shadow.id if recipe.shadow else None,
            device=recipe.model.device if recipe.model else None,
            recipe=recipe.name,
            threshold=recipe.threshold if recipe.model else None,
            settings=cell.judge.number,
            context=cell.context.current,
            fps=round(self._measured_fps, 1),
            latency_ms=self._latency_ms,
            drift=detection.drift.ratio if detection.drift else None,
            frames=cell.counters.counts(cell.link.unpublished),
            alarms=detection.book.counts(len(cell.outbox)),
            alarm_rule=detection.process.rule,
            recording=msgspec.structs.replace(
                recording,
                dropped=recording.dropped | {"events": cell.writer.dropped},
                problem=cell.writer.problem or recording.problem,
            ),
            rejected=dict(cell.inbox.rejected),
        )
        stages = {name: histogram.copy() for name, histogram in cell.counters.stages.items()}
        self.reading = Reading(
            status, time.monotonic(), cell.link.up, dict(detection.book.raised), stages
        )
        if offline or cell.link.answers:
            cell.link.send("status", msgspec.json.encode(status), retain=True)

    def _headline(self) -> tuple[object, ...]:
        link = self._cell.link
        return self._state(), self._cell.judge.number, link.answers and link.connections, link.up

    def _state(self) -> State:
        cell, conditions = self._cell, self._cell.detection.conditions
        if conditions.faults:
            return "fault"
        if cell.clock.now_s() - conditions.lit_s < max(_IDLE_AFTER_S, 2.5 / (self.fps or 10)):
            return "monitoring"
        starting = not cell.counters.seen and time.monotonic() - self._started_s < _STARTING_S
        return "starting" if starting else "idle"
