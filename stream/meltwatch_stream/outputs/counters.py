"""Counts and timings of one run, for `status` and the metrics."""

import time
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import get_args

from meltwatch_stream.messages import LOSS_CAUSES, POOL_PROBLEMS, FrameCounts, FrameMessage, Verdict
from meltwatch_stream.outputs.output import Output, Results

STAGES = ("wait", "prepare", "measure", "infer", "publish", "total")
BUCKETS_S = (
    1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0,
)  # fmt: skip
_verdict_of, _problem_of = attrgetter("verdict"), attrgetter("pool_problem")
_SAMPLED = 100


@dataclass(slots=True)
class Histogram:
    counts: list[int] = field(default_factory=lambda: [0] * (len(BUCKETS_S) + 1))
    sum_s: float = 0.0

    def add(self, seconds: float, frames: int) -> None:
        self.counts[bisect_left(BUCKETS_S, seconds)] += frames
        self.sum_s += seconds * frames

    def copy(self) -> "Histogram":
        return Histogram(self.counts.copy(), self.sum_s)


class Counters(Output):
    """Every frame of a batch is given the batch's time in a stage, and its oldest frame's wait."""

    def __init__(self) -> None:
        self.seen = self.judged = 0
        self.lost = Counter(dict.fromkeys(LOSS_CAUSES, 0))
        self.verdicts = Counter(dict.fromkeys(get_args(Verdict), 0))
        self.unmeasured: Counter[str] = Counter(dict.fromkeys(POOL_PROBLEMS, 0))
        self._sample: deque[FrameMessage] = deque(maxlen=_SAMPLED)
        self.stages = {stage: Histogram() for stage in STAGES}
        self.worst_latency_s = 0.0
        self._frames = self._oldest_us = 0
        self._lap_s = 0.0

    def begin(self, lost: Mapping[str, int], t_us: Sequence[int]) -> int:
        """Count a batch's losses, start its clock and return its first `seq`."""
        if lost:
            self.lost.update(lost)
            self.seen += sum(lost.values())
        if t_us:
            self._frames, self._oldest_us, self._lap_s = len(t_us), t_us[0], time.perf_counter()
            self.stages["wait"].add(self._age_s(), self._frames)
        return self.seen

    def lap(self, stage: str) -> None:
        now_s = time.perf_counter()
        self.stages[stage].add(now_s - self._lap_s, self._frames)
        self._lap_s = now_s

    def send(self, results: Results) -> None:
        self.lap("publish")
        latency_s, messages = self._age_s(), results.verdicts.messages
        self.stages["total"].add(latency_s, self._frames)
        self.worst_latency_s = max(self.worst_latency_s, latency_s)
        self.seen += len(messages)
        self.judged += len(messages)
        self.verdicts.update(map(_verdict_of, messages))
        if any(map(_problem_of, messages)):
            self.unmeasured.update(filter(None, map(_problem_of, messages)))
        self._sample.extend(messages[-1:])

    def take_sample(self) -> list[FrameMessage]:
        """The last frame of each of the newest batches since the last call."""
        sample = list(self._sample)
        self._sample.clear()
        return sample

    def counts(self, unpublished: int) -> FrameCounts:
        return FrameCounts(
            self.seen, self.judged, dict(self.lost), dict(self.verdicts), unpublished
        )

    def _age_s(self) -> float:
        return max(0.0, time.time() - self._oldest_us / 1e6)
