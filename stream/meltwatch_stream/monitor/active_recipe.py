"""The recipe in force, and changing it between two batches."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from meltwatch_models.errors import InputError
from meltwatch_models.info import Capture
from meltwatch_stream.clock import now_us
from meltwatch_stream.judging.judge import Judge
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.settings import Settings
from meltwatch_stream.sources.opening import camera_settings
from meltwatch_stream.sources.sensor import SensorLimits
from meltwatch_stream.sources.source import Source
from meltwatch_stream.store import jobs, log, recipes, regions, runs
from meltwatch_stream.store.writer import StoreWriter


@dataclass(eq=False, repr=False)
class ActiveRecipe:
    recipe: Recipe
    _new_judge: Callable[[Recipe, int], Judge]
    _source: Source
    _settings: Settings
    _writer: StoreWriter
    _run: str
    number: int = 0
    """Counts the changes that bear on a verdict."""
    _noted: Capture | None = None
    _sensor: SensorLimits | None = None

    def __post_init__(self) -> None:
        self._judge = self._new_judge(self.recipe, self.number)

    def judge(self) -> Judge:
        """The judge of the next batch."""
        if self._source.capture is not self._noted:  # a camera only tells once it has been found
            self.note()
        if (sensor := self._source.sensor) and sensor is not self._sensor:
            self._sensor = sensor
            self._writer.submit(partial(regions.note_sensor, sensor=sensor))
        return self._judge

    def switch(self, recipe: Recipe) -> None:
        """Judge by `recipe` from the next frame on; on an error nothing has changed."""
        before = self.recipe
        if recipe.camera != before.camera:
            if recipe.model and (region := recipe.camera.region):
                recipe.model.info.preparation.check((region.height, region.width))
            self._source.reconfigure(camera_settings(self._settings, recipe.camera))
        else:
            for model, earlier in zip(recipe.models, before.models, strict=True):
                if model and model is not earlier:
                    self._judge.check_successor(model)
        self.recipe = recipe
        if recipe.describe() != before.describe():
            self.number += 1
            judge = self._new_judge(recipe, self.number)
            if recipe.camera == before.camera:
                judge.follow(self._judge)
            self._judge = judge
            self.note()

    def change_job(self, job: str | None, t_us: int) -> None:
        """Switch now, not once the data folder says so: the new model judges all the next job."""
        if after_job := self.recipe.after_job:
            try:
                self.switch(after_job)
            except InputError as error:
                self.recipe = replace(self.recipe, after_job=None)
                why = str(error)
                self._writer.submit(partial(recipes.withdraw, recipe=after_job.name, why=why))
        self._writer.submit(partial(jobs.switch, actor=log.CELL, job=job, t_us=t_us))

    def note(self) -> None:
        """Record what `number` stands for."""
        self._noted = self._source.capture
        note = self._run, self.number, now_us(), self.recipe.describe(), self._noted
        self._writer.submit(lambda db: runs.note_settings(db, *note))
