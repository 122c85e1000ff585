"""Everything that turns verdicts and faults into alarms, and asks for their clips."""

from collections.abc import Callable
from concurrent.futures import Executor

from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.alarms.conditions import Conditions
from meltwatch_stream.alarms.drift import Drift
from meltwatch_stream.alarms.process import ProcessAlarms
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.judging.verdicts import Verdicts
from meltwatch_stream.messages import AlarmRule, Context, Optics
from meltwatch_stream.settings import Settings
from meltwatch_stream.sources.source import Batch

_RATE_TOLERANCE = 0.1


class AlarmDetection:
    def __init__(
        self,
        settings: Settings,
        book: AlarmBook,
        ask_for_clip: Callable[[float, float, float | None], None],
        worker: Executor,
        now_s: float,
    ) -> None:
        def clip(first_s: float, last_s: float) -> None:
            ask_for_clip(first_s, last_s, self._fps)

        self._process = ProcessAlarms(settings.alarms, book, clip)
        self._conditions = Conditions(settings, book, clip, now_s)
        self.observe_losses = self._conditions.observe_losses
        self.observe_inputs = self._conditions.observe_inputs
        self.observe_storage = self._conditions.observe_storage
        self.faults, self.lit_s = self._conditions.faults, self._conditions.lit_s
        self.rule: AlarmRule | None = None
        self.drift: float | None = None
        self._drift: Drift | None = None
        self._window_s, self._worker = settings.alarms.drift_window_s, worker
        self._recipe: Recipe | None = None
        self._fps: float | None = None

    @property
    def optics(self) -> Optics | None:
        return self._conditions.view.report

    def tune(self, recipe: Recipe, fps: float | None) -> None:
        """Follow the recipe, and the rate at which frames are judged."""
        steady = fps == self._fps or (
            fps and self._fps and abs(fps / self._fps - 1) < _RATE_TOLERANCE
        )
        if recipe is self._recipe and steady:
            return
        model = recipe.model
        if self._recipe is None or model is not self._recipe.model:
            self._drift = Drift(model.info.drift, self._window_s, self._worker) if model else None
        self._recipe, self._fps = recipe, fps
        self._process.tune(recipe, fps)
        self.rule = self._process.rule

    def observe(self, batch: Batch, verdicts: Verdicts, recipe: Recipe) -> None:
        self.tune(recipe, self._fps)
        self._process.observe(verdicts)
        self._conditions.observe(batch, verdicts)
        self.lit_s = self._conditions.lit_s
        if self._drift:
            self._drift.observe(verdicts)

    def review(self, now_s: float, seq: int, context: Context | None) -> None:
        """Raise and clear what depends on time passing."""
        self._process.review(now_s)
        if self._drift:
            self._drift.review()
        self.drift, hint = (self._drift.ratio, self._drift.hint) if self._drift else (None, None)
        self._conditions.review(now_s, seq, context, self._fps, hint)

    def close(self) -> None:
        self._process.review(float("inf"))
        self._conditions.close()
