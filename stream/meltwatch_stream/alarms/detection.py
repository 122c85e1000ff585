"""Everything that turns verdicts and faults into alarms, and asks for their clips."""

from concurrent.futures import Executor

from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.alarms.conditions import Conditions
from meltwatch_stream.alarms.drift import Drift
from meltwatch_stream.alarms.process import ProcessAlarms
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.judging.verdicts import Verdicts
from meltwatch_stream.messages import Context
from meltwatch_stream.recording.clips import Clips
from meltwatch_stream.settings import Settings
from meltwatch_stream.sources.source import Batch

_RATE_TOLERANCE = 0.1


class AlarmDetection:
    def __init__(
        self, settings: Settings, book: AlarmBook, clips: Clips, worker: Executor, now_s: float
    ) -> None:
        self.book = book
        self.process = ProcessAlarms(settings.alarms, book, self._clip)
        self.conditions = Conditions(settings, book, self._clip, now_s)
        self.drift: Drift | None = None
        self._settings, self._clips, self._worker = settings, clips, worker
        self._recipe: Recipe | None = None
        self._fps: float | None = None

    def tune(self, recipe: Recipe, fps: float | None) -> None:
        """Follow the recipe, and the rate at which frames are judged."""
        steady = fps == self._fps or (
            fps and self._fps and abs(fps / self._fps - 1) < _RATE_TOLERANCE
        )
        if recipe is self._recipe and steady:
            return
        if self._recipe is None or recipe.model is not self._recipe.model:
            window_s = self._settings.alarms.drift_window_s
            self.drift = (
                Drift(recipe.model.info.drift, window_s, self._worker) if recipe.model else None
            )
        self._recipe, self._fps = recipe, fps
        self.process.tune(recipe, fps)

    def use(self, recipe: Recipe) -> None:
        self.tune(recipe, self._fps)

    def observe(self, batch: Batch, verdicts: Verdicts) -> None:
        self.process.observe(verdicts)
        self.conditions.observe(batch, verdicts)
        if self.drift:
            self.drift.observe(verdicts)

    def review(self, now_s: float, seq: int, context: Context | None) -> None:
        """Raise and clear what depends on time passing."""
        self.process.review(now_s)
        if self.drift:
            self.drift.review()
        self.conditions.review(
            now_s, seq, context, self._fps, self.drift.hint if self.drift else None
        )

    def close(self) -> None:
        self.process.review(float("inf"))
        self.conditions.close()

    def _clip(self, first_s: float, last_s: float) -> None:
        self._clips.ask(first_s, last_s, self._fps)
