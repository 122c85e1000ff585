"""Drift of the live embeddings from the model's training reference."""

import math
from collections import deque
from concurrent.futures import Executor, Future

import numpy as np

from meltwatch_models.drift import DriftReference
from meltwatch_models.frames import Floats
from meltwatch_stream.judging.verdicts import Verdicts

SAMPLES = 400
_CLEAR_BELOW = 0.8


class Drift:
    """Samples judged frames evenly in time, and leaves the arithmetic to `worker`."""

    def __init__(self, reference: DriftReference, window_s: float, worker: Executor) -> None:
        self.ratio: float | None = None
        self.hint: str | None = None
        self._reference, self._worker = reference, worker
        self._every_s = window_s / SAMPLES
        self._samples: deque[tuple[Floats, bool]] = deque(maxlen=SAMPLES)
        self._due_s = -math.inf
        self._fresh = 0
        self._result: Future[float] | None = None

    def observe(self, verdicts: Verdicts) -> None:
        if verdicts.embedding is None or verdicts.at_s[-1] < self._due_s:
            return
        for at_s, frame, row in zip(
            verdicts.at_s, verdicts.messages, verdicts.embedding, strict=True
        ):
            if at_s >= self._due_s and frame.defect is not None:
                self._samples.append((row.copy(), frame.defect))
                self._due_s = max(self._due_s, at_s - self._every_s) + self._every_s
                self._fresh += 1

    def review(self) -> None:
        if self._result is not None and self._result.done():
            self.ratio, self._result = round(self._result.result(), 3), None
            if self.ratio > 1:
                self.hint = (
                    f"the pictures have drifted from the training frames ({self.ratio:.1f} times "
                    "the floor); check the window and the camera's focus, or retrain"
                )
            elif self.ratio < _CLEAR_BELOW:
                self.hint = None
        if self._result is None and self._fresh >= SAMPLES // 20 and len(self._samples) == SAMPLES:
            self._fresh = 0
            self._result = self._worker.submit(self._measure, list(self._samples))

    def _measure(self, samples: list[tuple[Floats, bool]]) -> float:
        # Defect episodes are not drift, unless the drift is what flags most frames.
        good = [row for row, flagged in samples if not flagged]
        rows = good if 2 * len(good) > len(samples) else [row for row, _ in samples]
        return self._reference.ratio(np.stack(rows))
