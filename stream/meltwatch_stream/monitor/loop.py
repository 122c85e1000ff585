"""The monitor loop: take, measure, judge, hand to the outputs, alarm."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import msgspec

from meltwatch_models.devices import MAX_BATCH
from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_stream.alarms.detection import AlarmDetection
from meltwatch_stream.alarms.outbox import Outbox
from meltwatch_stream.judging.judge import Judge
from meltwatch_stream.judging.verdicts import Verdicts
from meltwatch_stream.messages import Status
from meltwatch_stream.monitor.active_recipe import ActiveRecipe
from meltwatch_stream.monitor.intake import Intake
from meltwatch_stream.monitor.loop_calls import LoopCalls
from meltwatch_stream.monitor.requests import RequestHandler
from meltwatch_stream.monitor.status import Reporter
from meltwatch_stream.mqtt.link import Link
from meltwatch_stream.outputs.counters import Counters
from meltwatch_stream.outputs.metrics import Reading
from meltwatch_stream.outputs.output import Output, Results

OUTPUT_WAIT_S = 10.0
"""How long a replay that can wait does so for the broker or the disk."""

_BATCH_S, _BATCH_BYTES = 0.05, 32 * 2**20
_REVIEW_S = 0.02
_FIRST_CONTACT_S = 3.5
_DRAIN_S = 5.0
_encode = msgspec.json.Encoder().encode


@dataclass(eq=False, repr=False)
class Monitor:
    """Made by `open_monitor`. `run` it in one thread; `stop` it from any, or a signal handler."""

    _intake: Intake
    _active: ActiveRecipe
    _outputs: Sequence[Output]
    _alarms: AlarmDetection
    _outbox: Outbox
    _link: Link
    _requests: RequestHandler
    _calls: LoopCalls
    _counters: Counters
    _reporter: Reporter
    run_id: str
    broker_url: str
    metrics_url: str
    _stopping: bool = False
    _reviewed_s: float = 0.0
    _batch_limit: int = 1
    _misfit: str | None = None

    @property
    def status(self) -> Status:
        """The latest `status` message."""
        return self.reading.status

    @property
    def reading(self) -> Reading:
        """The latest status, with the timings that `/metrics` serves."""
        return self._reporter.reading

    def stop(self) -> None:
        """Have `run` judge the frames that were taken so far, and return."""
        self._stopping = True

    def run(self) -> Status:
        """Monitor until stopped or the replay ends; get all messages out; give the last status."""
        link = self._link
        with ExitStack() as stack:
            stack.callback(self._go_offline)
            for output in self._outputs:
                output.start()
                stack.callback(output.close)
            self._requests.start()
            stack.callback(self._finish)
            self._wait(lambda: link.ready or bool(link.problem) or self._stopping, _FIRST_CONTACT_S)
            self._loop()
        self._reporter.check_all_stored()
        if self._intake.is_replay and not self._stopping:
            self._intake.check_all_read()
            verdicts = self._counters.verdicts
            if self._misfit and not (verdicts["ok"] or verdicts["defect"]):
                raise InputError(self._misfit)
            if not self._delivered() or (self._intake.unpaced and link.unpublished):
                raise self._undelivered()
        return self.status

    def _loop(self) -> None:
        while True:
            if self._stopping:
                self._intake.stop()
            elif self._intake.unpaced:
                self._wait_for_outputs()
            taken, verdicts = self._intake.take(self._batch_limit), Verdicts()
            if frames := taken.batch.frames:
                judge, started_s = self._active.judge(), time.perf_counter()
                measures = judge.measure(taken)
                verdicts = judge.judge(taken, measures)
                self._check_fit(judge, verdicts)
                self._limit_batches(len(frames), frames[0].nbytes, time.perf_counter() - started_s)
                payloads = [_encode(message) for message in verdicts.messages]
                results = Results(frames, verdicts, payloads, self._active.recipe)
                for output in self._outputs:  # before the alarms, so that no flag waits for them
                    output.send(results)
            self._alarms.observe(taken.batch, verdicts, self._active.recipe)
            self._between_batches()
            if taken.batch.ended:
                return

    def _between_batches(self, wait_s: float = 0) -> None:
        if time.monotonic() - self._reviewed_s > _REVIEW_S:
            self._reviewed_s = time.monotonic()
            context, equipment = self._intake.review(), self._intake.equipment
            expected = equipment.expected_signals(self._active.recipe.bands)
            self._alarms.observe_inputs(equipment.trouble(), expected)
            self._alarms.tune(self._active.recipe, self._reporter.fps)
            self._alarms.review(self._intake.now_s(), self._counters.seen, context)
            self._reporter.review()
        self._calls.run()
        self._outbox.flush()
        self._link.pump(wait_s)

    def _check_fit(self, judge: Judge, verdicts: Verdicts) -> None:
        if judge.misfit and self._intake.is_replay and self._active.number == 0:
            raise judge.misfit  # a camera may be set right; a file will not change
        if verdicts.problem and verdicts.problem[0] == "model":
            self._misfit = verdicts.problem[1]

    def _limit_batches(self, frames: int, frame_bytes: int, took_s: float) -> None:
        """Large frames and slow models get small batches, so that the loop keeps turning."""
        by_time = int(_BATCH_S * frames / took_s)
        self._batch_limit = max(1, min(MAX_BATCH, by_time, _BATCH_BYTES // frame_bytes))

    def _wait_for_outputs(self) -> None:
        def ready() -> bool:
            return self._stopping or not any(output.is_behind() for output in self._outputs)

        if not self._wait(ready, OUTPUT_WAIT_S) and not self._link.ready:
            raise self._undelivered()

    def _wait(self, done: Callable[[], bool], timeout_s: float) -> bool:
        deadline_s = time.monotonic() + timeout_s
        while not done():
            if time.monotonic() > deadline_s:
                return False
            self._between_batches(0.002)
        return True

    def _finish(self) -> None:
        self._wait(self._requests.stop, _DRAIN_S)
        self._reviewed_s = float("inf")  # so that no alarm is raised after these are cleared
        self._alarms.close()
        self._intake.finish()
        self._drain()

    def _go_offline(self) -> None:
        self._reporter.report_end()
        self._drain()

    def _drain(self) -> None:
        self._wait(lambda: self._delivered() or bool(self._link.problem), _DRAIN_S)

    def _delivered(self) -> bool:
        return self._link.settled and not self._outbox.waiting

    def _undelivered(self) -> MeltwatchError:
        return MeltwatchError(
            f"not all messages reached the broker at {self.broker_url} "
            f"({self._link.problem or 'the connection broke'}); check that it runs, or leave out "
            "--broker to use the embedded one"
        )
