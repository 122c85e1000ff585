"""The monitor loop: camera, judge, alarms, MQTT, recorder."""

import time
from collections.abc import Callable

import msgspec

from meltwatch_models.devices import MAX_BATCH
from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_stream.judging.verdicts import Verdicts
from meltwatch_stream.messages import ContextMessage, Status
from meltwatch_stream.monitor.cell import Cell
from meltwatch_stream.monitor.status import Reporter
from meltwatch_stream.outputs.metrics import Reading
from meltwatch_stream.sources.source import Batch

BROKER_WAIT_S = 10.0
"""How long a replay that can wait does so for the broker."""

_TAKE_S = 0.005
_BATCH_S, _BATCH_BYTES = 0.05, 32 * 2**20
_REVIEW_S = 0.02
_FIRST_CONTACT_S = 3.5
_DRAIN_S = 5.0
_encode = msgspec.json.Encoder().encode


class Monitor:
    """Made by `open_monitor`. `run` it in one thread; `stop` it from any, or a signal handler."""

    def __init__(self, cell: Cell, reporter: Reporter, metrics_url: str) -> None:
        self.run_id, self.metrics_url = cell.run, metrics_url
        self.broker_url = str(cell.link.address)
        self._cell, self._reporter = cell, reporter
        self._stopping = False
        self._reviewed_s = 0.0
        self._batch_limit = 1
        self._misfit: str | None = None

    @property
    def status(self) -> Status:
        """The latest `status` message."""
        return self._reporter.reading.status

    @property
    def reading(self) -> Reading:
        """The latest status, with the timings that `/metrics` serves."""
        return self._reporter.reading

    def stop(self) -> None:
        """Have `run` judge the frames that were taken so far, and return."""
        self._stopping = True

    def run(self) -> Status:
        """Monitor until stopped or the replay ends; get all messages out; give the last status."""
        cell, link, replay = self._cell, self._cell.link, self._cell.replay
        try:
            self._wait(lambda: link.ready or bool(link.problem) or self._stopping, _FIRST_CONTACT_S)
            while True:
                if self._stopping:
                    cell.source.end()
                elif cell.unpaced:
                    self._hold_back()
                batch = cell.source.take(self._batch_limit, _TAKE_S)
                cell.detection.observe(batch, self._judge(batch))
                self._keep_house()
                if batch.ended:
                    break
        finally:
            delivered = self._finish()
        if replay and not self._stopping:
            if replay.first_error:
                raise replay.first_error
            if self._misfit and not (
                cell.counters.verdicts["ok"] or cell.counters.verdicts["defect"]
            ):
                raise InputError(self._misfit)
            if not delivered or (cell.unpaced and link.unpublished):
                raise self._undelivered()
        return self.status

    def _judge(self, batch: Batch) -> Verdicts:
        cell = self._cell
        first_seq = cell.counters.begin(batch.lost, batch.t_us)
        if not batch.frames:
            return Verdicts()
        started_s = time.perf_counter()
        for message in batch.context:
            cell.context.receive(msgspec.convert(message, ContextMessage), batch.t_us[-1])
        contexts = cell.context.join(batch.t_us)
        at_s = cell.clock.frame_times(first_seq, batch.t_us)
        verdicts = cell.judge.judge(batch, cell.capture(), first_seq, at_s, contexts)
        if cell.replay and cell.judge.misfit and cell.judge.number == 0:
            raise cell.judge.misfit  # a camera may be set right; a file will not change
        if verdicts.problem and verdicts.problem[0] == "model":
            self._misfit = verdicts.problem[1]
        self._fit_batches(batch, time.perf_counter() - started_s)
        payloads = [_encode(message) for message in verdicts.messages]
        if cell.unpaced:
            self._wait(lambda: cell.link.ready, BROKER_WAIT_S, cell.link.pump)
        cell.link.send_frames(payloads)
        cell.counters.end(verdicts.messages)
        cell.recorder.offer(batch.frames, verdicts, payloads, cell.judge.recipe)
        return verdicts

    def _fit_batches(self, batch: Batch, took_s: float) -> None:
        """Large frames and slow models get small batches, so that the loop keeps turning."""
        by_time = int(_BATCH_S * len(batch.frames) / took_s)
        self._batch_limit = max(1, min(MAX_BATCH, by_time, _BATCH_BYTES // batch.frames[0].nbytes))

    def _keep_house(self, wait_s: float = 0) -> None:
        cell = self._cell
        if time.monotonic() - self._reviewed_s > _REVIEW_S:
            self._reviewed_s = time.monotonic()
            cell.review(self._reporter.fps)
            self._reporter.review()
        cell.calls.run()
        cell.outbox.flush()
        cell.link.pump(wait_s)

    def _hold_back(self) -> None:
        """An unpaced replay waits for the broker and the disk, so that it loses nothing."""
        cell = self._cell
        self._wait(lambda: not cell.recorder.is_behind or self._stopping, BROKER_WAIT_S)
        if not self._wait(lambda: cell.link.ready or self._stopping, BROKER_WAIT_S):
            raise self._undelivered()

    def _wait(
        self,
        done: Callable[[], bool],
        timeout_s: float,
        turn: Callable[[float], None] | None = None,
    ) -> bool:
        deadline_s = time.monotonic() + timeout_s
        while not done():
            if time.monotonic() > deadline_s:
                return False
            (turn or self._keep_house)(0.002)
        return True

    def _finish(self) -> bool:
        """Clear the alarms, say goodbye, and tell whether the broker confirmed it all."""
        cell, link = self._cell, self._cell.link
        self._wait(cell.requests.stop, _DRAIN_S)
        cell.end()
        self._reviewed_s = float("inf")

        def sent() -> bool:
            return link.settled and not cell.outbox.waiting

        self._wait(lambda: sent() or bool(link.problem), _DRAIN_S)
        cell.recorder.close()
        self._reporter.report(offline=True)
        self._wait(lambda: sent() or bool(link.problem), _DRAIN_S)
        return sent()

    def _undelivered(self) -> MeltwatchError:
        link = self._cell.link
        return MeltwatchError(
            f"not all messages reached the broker at {link.address} "
            f"({link.problem or 'the connection broke'}); check that it runs, or leave out "
            "--broker to use the embedded one"
        )
