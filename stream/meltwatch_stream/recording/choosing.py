"""Which frames are worth their disk space."""

import math
import random
from collections import deque
from collections.abc import Iterator
from itertools import cycle

import numpy as np

from meltwatch_models.frames import Floats
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.messages import Context
from meltwatch_stream.recording.window import JudgedBatch
from meltwatch_stream.settings.schema import RecordingSettings
from meltwatch_stream.store.frames import Reason, Worth

_APART_S = 0.1
_UNCERTAIN_SHARE = 0.5
_NEAR_DUPLICATE = 0.15
_REMEMBERED = 64
_TRACE_TURNS = Worth.TRACE, Worth.DENSE_TRACE, Worth.THINNED, Worth.DENSE_TRACE


class Chooser:
    def __init__(self, settings: RecordingSettings) -> None:
        self._settings = settings
        self._chance = random.Random(0)  # so that a replay keeps the same sample
        self._until_sample_s = self._chance.expovariate(1 / settings.sample_s)
        self._previous_s: float | None = None
        self._traced_s, self._traced_at = -math.inf, (math.inf, math.inf, math.inf)
        self._trace_worths = cycle(_TRACE_TURNS)
        self._context: Context | None = None
        self._position: tuple[float, float, float] | None = None
        self._due_s: dict[Reason, float] = dict.fromkeys(
            ("flagged", "uncertain", "novel", "disputed"), -math.inf
        )
        self._recipe: Recipe | None = None

    def choose(self, batch: JudgedBatch) -> Iterator[tuple[int, Reason, Worth | None]]:
        """The frames of `batch` to keep, by their place in it."""
        self._adopt(batch.recipe)
        settings, due_s = self._settings, self._due_s
        previous_s = batch.verdicts.at_s[0] if self._previous_s is None else self._previous_s
        for index, (at_s, frame) in enumerate(
            zip(batch.verdicts.at_s, batch.verdicts.messages, strict=True)
        ):
            step_s, previous_s = at_s - previous_s, at_s
            if frame.verdict == "idle":
                continue
            # The sample ignores the verdict, or rates measured on it would be biased.
            self._until_sample_s -= step_s
            if self._until_sample_s <= 0:
                self._until_sample_s = self._chance.expovariate(1 / settings.sample_s)
                yield index, "random", None
            moved = frame.context is not self._context and self._moved(frame.context)
            if moved or at_s - self._traced_s >= settings.trace_s:
                self._traced_s, self._traced_at = at_s, self._position or self._traced_at
                yield index, "trace", next(self._trace_worths)
            if frame.score is None:
                continue
            reason: Reason
            if frame.defect:
                reason = "flagged"
            elif frame.score >= self._uncertain_from:
                reason = "uncertain"
            elif frame.novelty is not None and frame.novelty >= self._novel_from:
                reason = "novel"
            else:
                continue
            if at_s >= due_s[reason] and self.is_new(batch, index, reason):
                yield index, reason, None
        self._previous_s = previous_s

    def is_new(self, batch: JudgedBatch, index: int, reason: Reason) -> bool:
        """Whether a frame is neither too soon after, nor too like, those already kept."""
        at_s = batch.verdicts.at_s[index]
        if at_s < self._due_s[reason] or batch.verdicts.embedding is None:
            return False
        self._adopt(batch.recipe)
        self._due_s[reason] = at_s + _APART_S
        point = batch.verdicts.embedding[index] / self._spread
        if (
            self._kept
            and np.square(np.array(self._kept) - point).mean(axis=1).min() < _NEAR_DUPLICATE**2
        ):
            return False
        self._kept.append(point)
        return True

    def _moved(self, context: Context | None) -> bool:
        self._context, self._position = context, None
        if context is None or context.stale or (context.x_mm is None and context.y_mm is None):
            return False
        self._position = (context.x_mm or 0, context.y_mm or 0, context.z_mm or 0)
        return math.dist(self._position, self._traced_at) >= self._settings.trace_mm - 1e-9

    def _adopt(self, recipe: Recipe) -> None:
        if recipe is self._recipe:
            return
        self._recipe = recipe
        self._kept: deque[Floats] = deque(maxlen=_REMEMBERED)
        self._uncertain_from = _UNCERTAIN_SHARE * recipe.threshold
        self._novel_from = math.inf
        if recipe.model is not None:
            info = recipe.model.info
            if info.score_kind == "novelty":  # a rank: half of all good frames lie above 0.5
                self._uncertain_from = 1 - 3 * (1 - recipe.threshold)
            if info.novelty_threshold is not None:
                self._novel_from = info.novelty_threshold
            spread = np.std(info.drift.quantiles, axis=0)
            self._spread = (spread + 0.1 * spread.mean() + 1e-9).astype(np.float32)
