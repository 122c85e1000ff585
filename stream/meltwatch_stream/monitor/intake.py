"""Taking frames from the source, and giving each its number, time and context."""

import msgspec

from meltwatch_stream.clock import MAX_LAG_S, ProcessClock, now_us
from meltwatch_stream.inputs.context import ContextTrack
from meltwatch_stream.inputs.equipment import Equipment
from meltwatch_stream.judging.verdicts import TimedBatch
from meltwatch_stream.messages import Context, ContextMessage
from meltwatch_stream.outputs.counters import Counters
from meltwatch_stream.sources.replay import Replay
from meltwatch_stream.sources.source import Source

_TAKE_S = 0.005


class Intake:
    def __init__(
        self,
        source: Source,
        context: ContextTrack,
        equipment: Equipment,
        counters: Counters,
        own_job: str | None,
    ) -> None:
        self.equipment, self._own_job = equipment, own_job
        self._source, self._context, self._counters = source, context, counters
        self._replay = replay = source if isinstance(source, Replay) else None
        self.is_replay = replay is not None
        self.unpaced = replay is not None and replay.fps is None
        """The source waits for the monitor, so nothing need be lost."""
        self.timeline = timeline = replay.timeline if replay else None
        self._clock = ProcessClock(
            self.stated_fps if self.unpaced else None, timeline.span_us[0] if timeline else None
        )
        self.now_s, self.now_us, self.stop = self._clock.now_s, self._clock.now_us, source.end

    @property
    def stated_fps(self) -> float | None:
        """The source's own word on its frames per second of the process."""
        if self.timeline:
            return self.timeline.fps
        if self._replay:
            return self._replay.fps or self._replay.reader.fps
        return self._source.capture.fps if self._source.capture else None

    def take(self, limit: int) -> TimedBatch:
        batch = self._source.take(limit, _TAKE_S)
        # Latency and the cell's own context are on this machine's clock.
        arrived_us = [now_us()] * len(batch.t_us) if self.timeline else batch.t_us
        first_seq = self._counters.begin(batch.lost, arrived_us)
        if not batch.frames:
            return TimedBatch(batch)
        self.equipment.deliver()
        for message in batch.context:
            self._context.replay(msgspec.convert(message, ContextMessage), batch.t_us[-1])
        contexts = self._context.join(arrived_us)
        if self.timeline:
            contexts = self.timeline.contexts(first_seq, first_seq + len(contexts), contexts[-1])
        at_s = self._clock.frame_times(first_seq, batch.t_us)
        timed = not self.unpaced or self.stated_fps is not None
        return TimedBatch(
            batch, self._source.capture, first_seq, at_s, contexts, self.unpaced, timed
        )

    def review(self) -> Context | None:
        """Context must age, and jobs must end, while no frames come."""
        self.equipment.deliver()
        if step_us := self._clock.wall_step_us():
            self._context.shift(step_us)
        return self._context.advance(now_us() - int(MAX_LAG_S * 1e6))

    def finish(self) -> None:
        """End a job that only this run or its replay had opened."""
        own = self._own_job, self._replay.job if self._replay else None
        if self._context.job is not None and self._context.job in own:
            self._context.end_job(now_us())

    def check_all_read(self) -> None:
        if self._replay and self._replay.first_error:
            raise self._replay.first_error
