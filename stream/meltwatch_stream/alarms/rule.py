"""How many flagged frames make an alarm, from the frame rate and a false-alarm budget."""

import math
from functools import lru_cache

from meltwatch_stream.messages import AlarmRule

DEFAULT_BUDGET_PER_HOUR = 1.0
MAX_WINDOW_S = 60.0

# Neighbouring frames are near-copies, so false flags come in bursts. Counts are therefore taken
# as beta-binomial, with this correlation between the flags of one window (fitted on the simulator).
_CORRELATION = 0.15
_SLOW_WINDOW_S, _SLOW_CORRELATION = 2.0, 0.035
# Episodes build up and fade, so no more than this share of a window's frames is asked for.
_MOST_OF_WINDOW = 0.7
# Past this many frames the share of flags hardly varies more, and the sums would stall the loop.
_MOST_STEPS = 256


@lru_cache(maxsize=256)
def choose_rule(
    fps: float | None,
    false_flag_rate: float,
    shortest_s: float,
    budget_per_hour: float | None,
    correlation: float = _CORRELATION,
) -> AlarmRule:
    """The fewest flags within `shortest_s` that keep false alarms within the budget.

    If none can, a budget that was set widens the window until it is kept. The default budget
    gives way instead, since a missed defect costs more. An unknown rate is taken as a slow one.
    """
    fps = fps or 1 / shortest_s
    window_s = shortest_s
    while True:
        frames = max(1, math.floor(fps * window_s + 1e-6))
        steps = min(frames, _MOST_STEPS)
        tail = _tail(steps, min(max(false_flag_rate, 1e-6), 0.5), correlation)
        budget = budget_per_hour or DEFAULT_BUDGET_PER_HOUR
        for flags in range(1, max(1, math.floor(steps * _MOST_OF_WINDOW)) + 1):
            per_hour = tail[flags] * 3600 * fps / frames
            if per_hour <= budget:
                break
        if per_hour <= budget or budget_per_hour is None or window_s >= MAX_WINDOW_S:
            return AlarmRule(math.ceil(flags * frames / steps), window_s, float(f"{per_hour:.2g}"))
        window_s = min(round(window_s * 1.25 + 0.001, 3), MAX_WINDOW_S)


def choose_slow_rule(
    fps: float | None, false_flag_rate: float, fast: AlarmRule, budget_per_hour: float | None
) -> AlarmRule:
    """A second rule, for a lasting defect that hovers at the threshold and flags too few frames.

    Its window is far longer than a burst, and it may use a tenth of the budget.
    """
    window_s = max(_SLOW_WINDOW_S, 4 * fast.window_s)
    budget = (budget_per_hour or DEFAULT_BUDGET_PER_HOUR) / 10
    return choose_rule(fps, false_flag_rate, window_s, budget, _SLOW_CORRELATION)


def _tail(frames: int, rate: float, correlation: float) -> list[float]:
    """For each k, the chance that k or more of a window's good frames are flagged."""
    a, b = (share * (1 - correlation) / correlation for share in (rate, 1 - rate))
    chance = math.exp(
        math.lgamma(frames + b) + math.lgamma(a + b) - math.lgamma(frames + a + b) - math.lgamma(b)
    )
    tail = [1.0]
    for k in range(frames):
        tail.append(max(0.0, tail[-1] - chance))
        chance *= (frames - k) * (k + a) / ((k + 1) * (frames - k - 1 + b))
    return tail
