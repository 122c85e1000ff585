"""The alarms about the process itself: defects, novelty and pool size."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.alarms.episodes import Episodes
from meltwatch_stream.alarms.rule import DEFAULT_BUDGET_PER_HOUR, choose_rule, choose_slow_rule
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.judging.verdicts import Verdicts
from meltwatch_stream.messages import AlarmKind, AlarmRule, FrameMessage
from meltwatch_stream.settings.schema import AlarmSettings

_HINTS = {
    "stubbing": "stubbing: the standoff may be too small, or the wire feed too high",
    "dripping": "dripping: the standoff may be too large, or the wire feed too low",
}
_NOVEL = "the pool looks unlike the good frames that the model knows; review its frames"
_BANDS: tuple[Literal["width", "length", "area"], ...] = ("width", "length", "area")
_NOVEL_FLAG_RATE = 0.005
_OUTSIDE_SHARE = 0.8


class ProcessAlarms:
    def __init__(
        self, settings: AlarmSettings, book: AlarmBook, clip: Callable[[float, float], None]
    ) -> None:
        self.rule: AlarmRule | None = None
        self._settings = settings
        self._bands: dict[AlarmKind, tuple[float, float]] = {}
        self._novel_from = math.inf
        self._episodes: dict[AlarmKind, Episodes] = {
            "defect": Episodes("defect", book, settings.clear_s, _defect_hint, clip),
            "novelty": Episodes("novelty", book, settings.clear_s, lambda *_: _NOVEL, clip),
        }
        for name in _BANDS:
            hint = partial(self._band_hint, name)
            self._episodes[name] = Episodes(name, book, settings.clear_s, hint, clip)
        self._flags_raise = self._episodes["defect"]

    def tune(self, recipe: Recipe, fps: float | None) -> None:
        """Fit the rules to a recipe and the rate at which frames are being judged."""
        shortest_s, budget = self._settings.shortest_defect_s, self._settings.false_alarms_per_hour
        self.rule, self._novel_from = None, math.inf
        if recipe.model is not None:
            info = recipe.model.info
            self._flags_raise = self._episodes[
                "novelty" if info.score_kind == "novelty" else "defect"
            ]
            rate = info.false_alarm_rate_at(recipe.threshold)
            self.rule = choose_rule(fps, rate, shortest_s, budget)
            self._flags_raise.use(fps, self.rule, choose_slow_rule(fps, rate, self.rule, budget))
            if info.score_kind == "probability" and info.novelty_threshold is not None:
                # Novelty is a second opinion, so its share of the budget is always firm.
                share = (budget or DEFAULT_BUDGET_PER_HOUR) / 10
                self._episodes["novelty"].use(
                    fps, choose_rule(fps, _NOVEL_FLAG_RATE, shortest_s, share)
                )
                self._novel_from = info.novelty_threshold
        self._bands = {name: band for name in _BANDS if (band := getattr(recipe.pool, name))}
        hold_s = recipe.pool.hold_s
        outside = max(1, round(_OUTSIDE_SHARE * hold_s * (fps or 0)))
        for name in _BANDS:
            self._episodes[name].use(fps, AlarmRule(outside, hold_s, 0))

    def observe(self, verdicts: Verdicts) -> None:
        novel_from = self._novel_from
        for at_s, frame in zip(verdicts.at_s, verdicts.messages, strict=True):
            if frame.defect:
                self._flags_raise.flag(at_s, frame)
            elif frame.novelty is not None and frame.novelty >= novel_from:
                self._episodes["novelty"].flag(at_s, frame)
        for name, (low, high) in self._bands.items():
            for at_s, frame in zip(verdicts.at_s, verdicts.messages, strict=True):
                lit = frame.pool is not None or frame.score is not None
                if lit and not low <= getattr(frame.pool, name, 0) <= high:
                    self._episodes[name].flag(at_s, frame)

    def review(self, now_s: float) -> None:
        for episodes in self._episodes.values():
            episodes.review(now_s)

    def _band_hint(self, name: AlarmKind, frame: FrameMessage, _: str | None) -> str:
        band = " to ".join(f"{edge:g}" for edge in self._bands.get(name, ()))
        return f"the pool's {name} is {getattr(frame.pool, name, 0):g}, outside its band {band}"


def _defect_hint(_: FrameMessage, defect_class: str | None) -> str:
    return _HINTS.get((defect_class or "").lower(), f"the pool looks like {defect_class}")
