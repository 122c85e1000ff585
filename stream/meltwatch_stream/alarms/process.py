"""The alarms about the process itself: defects, novelty and measures outside their bands."""

import math
from collections.abc import Callable
from functools import partial

from meltwatch_models.model import NOVEL
from meltwatch_stream.alarms.bands import BandAlarm
from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.alarms.episodes import Episodes, EvidenceSum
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
_NOVEL_SURPRISE = math.log(200)
"""One good frame in 200 reaches the model's novelty threshold."""


class ProcessAlarms:
    def __init__(
        self, settings: AlarmSettings, book: AlarmBook, clip: Callable[[float, float], None]
    ) -> None:
        self.rule: AlarmRule | None = None
        self._settings = settings
        self._bands: dict[str, BandAlarm] = {}
        self._novel_from = math.inf
        self._evidence: EvidenceRule | None = None
        self._sums = EvidenceSum(), EvidenceSum()
        self._new = new = partial(Episodes, book=book, clear_s=settings.clear_s, clip=clip)
        self._episodes: dict[AlarmKind, Episodes] = {
            "defect": new("defect", self._sums[0], hint=_defect_hint),
            "novelty": new("novelty", self._sums[1], hint=lambda *_: _NOVEL),
        }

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
        for name in recipe.bands.keys() - self._bands.keys():
            self._bands[name] = BandAlarm(name, self._new)
        for alarm in self._bands.values():
            alarm.tune(recipe.bands, recipe.pool.hold_s, fps)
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
        for alarm in self._bands.values():
            alarm.observe(verdicts)

    def review(self, now_s: float) -> None:
        for episodes in self._episodes.values():
            episodes.review(now_s)
        for alarm in self._bands.values():
            alarm.episodes.review(now_s)


def _defect_hint(_: FrameMessage, defect_class: str | None) -> str:
    return _HINTS.get((defect_class or "").lower(), f"the pool looks like {defect_class}")
