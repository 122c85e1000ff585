"""How much evidence makes an alarm, from the model, the frame rate and a false-alarm budget.

A flagged frame's evidence is its surprise: minus the log of the share of good frames that score
as high. The monitor adds that up, lets the sum drain steadily, and alarms at a limit (a CUSUM).
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from meltwatch_models.info import ModelInfo
from meltwatch_stream.messages import AlarmRule

DEFAULT_BUDGET_PER_HOUR = 1.0

_DRAIN = 1.5
"""Per burst. Good frames bring a surprise of 1 at most on average, so their sum stays low."""
_LEAST_SURPRISE = 3.0
"""What any flag brings, so that nothing but flags is an alarm however low the threshold is."""
_LEAST_BURST_FRAMES = 2
"""Neighbouring frames share a track, which training on sampled frames does not show."""
_SHORTEST_SHARE = 0.2
"""Episodes build up and fade, so plain frames need fill only this share of the shortest."""
_PLAIN_BELOW_MEDIAN, _LEAST_PLAIN_SURPRISE = 1.5, math.log(500)
_AIM = 0.5
"""The share of the budget that is aimed at, since the tail is drawn on from a few good frames."""
_SLOW_FPS = 30
_HIGHEST_SCORE = 0.999999
_STATES, _MOST_LIMIT = 64, 60.0


def _logit(score: float) -> float:
    score = min(max(score, 1e-9), _HIGHEST_SCORE)
    return math.log(score / (1 - score))


@dataclass(frozen=True)
class Tail:
    """The high scores of good frames: their share falls exponentially with the log-odds."""

    zero: float
    scale: float

    @classmethod
    def of(cls, info: ModelInfo) -> Self:
        """Through two points of the model's curve that do not rest on its few highest frames."""
        curve = info.false_alarm_curve or ((info.threshold, info.false_alarm_rate),)
        logits, surprises = np.array([(_logit(at), -math.log(max(r, 1e-9))) for at, r in curve]).T
        upper = max(surprises[-1] - math.log(5), math.log(20))
        lower = upper - math.log(10)
        low, high = np.interp([lower, upper], surprises, logits).tolist()
        scale = max((high - low) / (upper - lower), 0.01)
        return cls(float(high - scale * upper), float(scale))

    def surprise(self, score: float) -> float:
        return (_logit(score) - self.zero) / self.scale

    def score(self, surprise: float) -> float:
        return min(0.5 + math.tanh((self.zero + surprise * self.scale) / 2) / 2, _HIGHEST_SCORE)


@dataclass(frozen=True)
class EvidenceRule:
    """In units of the limit: an alarm is raised when the sum reaches 1."""

    tail: Tail
    per_surprise: float
    drain_per_frame: float
    fps: float | None
    summary: AlarmRule

    def of_surprise(self, surprise: float) -> float:
        return min(max(surprise, _LEAST_SURPRISE) * self.per_surprise, self._most)

    def of_score(self, score: float) -> float:
        plain = score >= self.summary.plain_score
        return self._most if plain else self.of_surprise(self.tail.surprise(score))

    @property
    def _most(self) -> float:
        """A few wild frames of a fast camera, such as spatter, do not make an alarm."""
        return 1 / self.summary.flags + self.drain_per_frame


def choose_rule(
    info: ModelInfo,
    threshold: float,
    fps: float | None,
    shortest_s: float,
    budget_per_hour: float | None,
) -> EvidenceRule:
    """Half the budget goes to plain frames, and half to the sum of weaker ones.

    Where one frame may be the whole defect, one that scores like the model's labelled defects is
    plain even if the budget asks for more, unless a budget was set. An unknown frame rate is
    taken as a slow one.
    """
    rate, tail = fps or 1 / shortest_s, Tail.of(info)
    half = _AIM * (budget_per_hour or DEFAULT_BUDGET_PER_HOUR) / 2
    flags = max(1, round(_SHORTEST_SHARE * shortest_s * rate))
    burst_frames = max(
        flags, _LEAST_BURST_FRAMES, info.burst_frames * rate / (info.capture.fps or rate)
    )
    flagged_from = max(tail.surprise(threshold), 0)

    chances = 3600 * rate / flags
    plain = math.log(chances / half)
    usual = math.inf if info.plain_score is None else tail.surprise(info.plain_score)
    if budget_per_hour is None and rate < _SLOW_FPS and flags == 1 and usual < plain:
        plain = min(plain, max(usual - _PLAIN_BELOW_MEDIAN, _LEAST_PLAIN_SURPRISE))
    plain_score = max(round(tail.score(plain), 6), threshold)
    false_plain = chances * math.exp(-max(tail.surprise(plain_score), 0))

    bursts = 3600 * rate / burst_frames
    limit, apart = _limit(round(flagged_from, 1), float(f"{bursts / half:.2g}"))
    per_hour = float(f"{false_plain + bursts / apart:.2g}")
    summary = AlarmRule(flags, shortest_s, per_hour, plain_score, round(burst_frames / rate, 4))
    return EvidenceRule(tail, 1 / limit / burst_frames, _DRAIN / limit / burst_frames, fps, summary)


@lru_cache(maxsize=256)
def _limit(flagged_from: float, steps_apart: float) -> tuple[float, float]:
    """The lowest limit that good frames reach only once in so many steps, and in how many."""
    low, high = 0.5, _MOST_LIMIT
    for _ in range(10):
        middle = (low + high) / 2
        if _steps_to_alarm(flagged_from, middle) < steps_apart:
            low = middle
        else:
            high = middle
    return high, _steps_to_alarm(flagged_from, high)


def _steps_to_alarm(flagged_from: float, limit: float) -> float:
    """The mean run length, with the sum as a Markov chain (Brook and Evans, 1972)."""
    step = limit / (_STATES - 0.5)
    states = np.arange(_STATES)
    gain = (states + 0.5 - states[:, None]) * step + _DRAIN
    highest = np.maximum(np.where(gain < _LEAST_SURPRISE, 0, gain), flagged_from)
    at_most = np.where(gain < 0, 0, 1 - np.exp(-highest))
    moves = np.diff(at_most, axis=1, prepend=0)
    # The small leak keeps the system solvable where no alarm ever comes.
    return float(np.linalg.solve((1 + 1e-13) * np.eye(_STATES) - moves, np.ones(_STATES))[0])
