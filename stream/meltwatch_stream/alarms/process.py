"""The alarms about the process itself: defects, novelty and pool size."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

from meltwatch_models.model import NOVEL
from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.alarms.episodes import Episodes, EvidenceSum, FlagCount
from meltwatch_stream.alarms.rule import EvidenceRule, choose_rule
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
_NOVEL_SURPRISE = math.log(200)
"""One good frame in 200 reaches the model's novelty threshold."""
_OUTSIDE_SHARE = 0.8


class ProcessAlarms:
    def __init__(
        self, settings: AlarmSettings, book: AlarmBook, clip: Callable[[float, float], None]
    ) -> None:
        self.rule: AlarmRule | None = None
        self._settings = settings
        self._bands: dict[AlarmKind, tuple[float, float]] = {}
        self._novel_from = math.inf
        self._evidence: EvidenceRule | None = None
        self._sums = EvidenceSum(), EvidenceSum()
        self._counts = {name: FlagCount() for name in _BANDS}
        new = partial(Episodes, book=book, clear_s=settings.clear_s, clip=clip)
        self._episodes: dict[AlarmKind, Episodes] = {
            "defect": new("defect", self._sums[0], hint=_defect_hint),
            "novelty": new("novelty", self._sums[1], hint=lambda *_: _NOVEL),
        }
        for name, count in self._counts.items():
            self._episodes[name] = new(name, count, hint=partial(self._band_hint, name))

    def tune(self, recipe: Recipe, fps: float | None) -> None:
        """Fit the rules to a recipe and the rate at which frames are being judged."""
        shortest_s, budget = self._settings.shortest_defect_s, self._settings.false_alarms_per_hour
        self.rule, self._evidence, self._novel_from = None, None, math.inf
        if recipe.model is not None:
            info = recipe.model.info
            self._evidence = choose_rule(info, recipe.threshold, fps, shortest_s, budget)
            self.rule = self._evidence.summary
            if info.score_kind == "probability" and info.novelty_threshold is not None:
                self._novel_from = info.novelty_threshold
        for each in self._sums:
            each.rule = self._evidence
        self._bands = {name: band for name in _BANDS if (band := getattr(recipe.pool, name))}
        hold_s = recipe.pool.hold_s
        for count in self._counts.values():
            count.use(max(1, round(_OUTSIDE_SHARE * hold_s * (fps or 0))), hold_s)
        for episodes in self._episodes.values():
            episodes.use(fps)

    def observe(self, verdicts: Verdicts) -> None:
        rule, novel_from = self._evidence, self._novel_from
        for at_s, frame in zip(verdicts.at_s, verdicts.messages, strict=True):
            if frame.defect and rule:
                episodes = self._episodes["novelty" if frame.kind == NOVEL else "defect"]
                episodes.flag(at_s, frame, rule.of_score(frame.score or 0))
            elif frame.novelty is not None and frame.novelty >= novel_from and rule:
                self._episodes["novelty"].flag(at_s, frame, rule.of_surprise(_NOVEL_SURPRISE))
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
