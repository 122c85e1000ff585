"""The `status` message, each second and whenever the state changes."""

import time
from collections import Counter
from dataclasses import dataclass, field

import msgspec

from meltwatch_models.errors import MeltwatchError
from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.alarms.detection import AlarmDetection
from meltwatch_stream.alarms.outbox import Outbox
from meltwatch_stream.clock import now_us
from meltwatch_stream.inputs.context import ContextTrack
from meltwatch_stream.inputs.inbox import Inbox
from meltwatch_stream.messages import State, Status
from meltwatch_stream.monitor.active_recipe import ActiveRecipe
from meltwatch_stream.monitor.intake import Intake
from meltwatch_stream.mqtt.link import Link
from meltwatch_stream.outputs.counters import Counters
from meltwatch_stream.outputs.metrics import Reading
from meltwatch_stream.recording.recorder import Recorder
from meltwatch_stream.store.writer import StoreWriter

STATUS_S = 1.0
_IDLE_AFTER_S = 1.0
_STARTING_S = 5.0  # after this, a triggered camera that has sent nothing is merely idle


@dataclass(eq=False, repr=False)
class Reporter:
    _run: str
    _intake: Intake
    _context: ContextTrack
    _active: ActiveRecipe
    _counters: Counters
    _alarms: AlarmDetection
    _book: AlarmBook
    _outbox: Outbox
    _inbox: Inbox
    _link: Link
    _recorder: Recorder
    _writer: StoreWriter
    reading: Reading = field(init=False)
    """Replaced whole, so that other threads may read it."""

    def __post_init__(self) -> None:
        self._started_s = self._counted_s = time.monotonic()
        self._counted: tuple[int, Counter[str]] = 0, Counter()
        self._measured_fps = 0.0
        self._latency_ms: float | None = None
        self._last_fps: float | None = None
        self.report()

    @property
    def fps(self) -> float | None:
        """How many frames are judged per second of the process, where that can be known."""
        stated = self._intake.stated_fps
        if self._intake.unpaced:
            return stated
        # The lower of the two asks fewer flags of an alarm, so it misses less.
        return min(filter(None, (stated, self._last_fps)), default=None)

    def review(self) -> None:
        counters, now_s = self._counters, time.monotonic()
        if due := now_s - self._counted_s >= STATUS_S:
            judged, lost = counters.judged - self._counted[0], counters.lost - self._counted[1]
            self._measured_fps = judged / (now_s - self._counted_s)
            self._last_fps = self._measured_fps or self._last_fps
            self._latency_ms = round(counters.worst_latency_s * 1000, 2) if judged else None
            self._counted_s, self._counted = now_s, (counters.judged, counters.lost.copy())
            counters.worst_latency_s = 0
            self._alarms.observe_losses(judged + lost.total(), lost)
        if due or self._headline() != self._reported:
            self.report()

    def report(self, offline: bool = False) -> None:
        recipe, recording = self._active.recipe, self._recorder.report()
        model, upcoming, shadow = (each.id if each else None for each in recipe.models)
        self._alarms.observe_storage(problem := self._writer.problem or recording.problem)
        self._reported = self._headline()
        status = Status(
            t_us=now_us(),
            state="offline" if offline else self._state(),
            run=self._run,
            faults=self._faults(),
            model=model,
            upcoming_model=upcoming,
            shadow_model=shadow,
            device=recipe.model.device if recipe.model else None,
            recipe=recipe.name,
            threshold=recipe.threshold if recipe.model else None,
            settings=self._active.number,
            context=self._context.current,
            fps=round(self._measured_fps, 1),
            latency_ms=self._latency_ms,
            drift=self._alarms.drift,
            optics=self._alarms.optics,
            frames=self._counters.counts(self._link.unpublished),
            alarms=self._book.counts(len(self._outbox)),
            alarm_rule=self._alarms.rule,
            recording=msgspec.structs.replace(
                recording,
                dropped=recording.dropped | dict(self._writer.dropped),
                problem=problem,
            ),
            rejected=self._intake.equipment.rejected() | self._inbox.rejected,
            inputs=self._intake.equipment.reports(),
        )
        stages = {name: histogram.copy() for name, histogram in self._counters.stages.items()}
        raised = dict(self._book.raised)
        link = self._link
        self.reading = Reading(
            status, time.monotonic(), link.up, raised, stages, link.shortcomings,
            self._counters.take_sample(), dict(self._counters.unmeasured),
        )  # fmt: skip
        if offline or link.answers:
            link.send("status", msgspec.json.encode(status), retain=True)

    def report_end(self) -> None:
        self._writer.flush()
        self.report(offline=True)

    def check_all_stored(self) -> None:
        verdicts, others = self._recorder.unwritten, self._writer.unwritten
        if verdicts or others:
            problem = self._writer.problem or self._recorder.report().problem
            raise MeltwatchError(
                f"{verdicts} verdicts, {others['alarms']} alarm revisions and {others['events']} "
                f"other events were not stored: {problem}"
            )

    def _headline(self) -> tuple[object, ...]:
        link = self._link
        return self._state(), self._active.number, link.answers and link.connections, link.up

    def _faults(self) -> list[str]:
        return list(filter(None, (*self._alarms.faults.values(), self._link.namesakes.fault)))

    def _state(self) -> State:
        if self._faults():
            return "fault"
        if self._intake.now_s() - self._alarms.lit_s < max(_IDLE_AFTER_S, 2.5 / (self.fps or 10)):
            return "monitoring"
        starting = not self._counters.seen and time.monotonic() - self._started_s < _STARTING_S
        return "starting" if starting else "idle"
