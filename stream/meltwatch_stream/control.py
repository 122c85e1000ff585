"""Changing what a cell does: from the command line, the console, MQTT or Python."""

import math
import time
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, TypeVar

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_stream import measures
from meltwatch_stream.bands import Band
from meltwatch_stream.camera.settings import Region
from meltwatch_stream.messages import Expect, Request
from meltwatch_stream.review import acceptance, labelling
from meltwatch_stream.review.band_learning import learn_bands
from meltwatch_stream.review.baseline import for_present_view
from meltwatch_stream.review.fetching import fetch_frames
from meltwatch_stream.review.labelling import Labelled
from meltwatch_stream.settings.schema import PoolSettings
from meltwatch_stream.store import (
    alarms,
    job_totals,
    jobs,
    layer_measures,
    log,
    models,
    parts,
    recipes,
    regions,
    requests,
)
from meltwatch_stream.store.folder import DataFolder, Db, get_state
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.labelling.labels import Label
from meltwatch_stream.store.queries import history

_FOLLOW_S = 30
Answer = TypeVar("Answer")


class Control:
    """Each change goes to the data folder and its log, so it needs no broker and no monitor.

    Where a monitor is running, a method returns once the monitor has made the change, and raises
    `MeltwatchError` if the monitor refused it. Methods return what was done, in words.

    A change is refused if what `expect` names is no longer so. `request` is stored with the
    change, so that its repeat can be told.
    """

    def __init__(
        self,
        folder: DataFolder,
        actor: log.Actor | None = None,
        pause: Callable[[], None] = lambda: time.sleep(0.02),
        expect: Expect | None = None,
        request: Request | None = None,
    ) -> None:
        self._folder, self._actor, self._pause = folder, actor or log.Actor.local(), pause
        self._expect, self._request = expect, request

    def acknowledge(self, alarm: str) -> str:
        """Acknowledge one alarm by its id, or `all`."""
        return self._change(partial(alarms.acknowledge, alarm_id=alarm))

    def start_job(self, name: str, resume: bool = False) -> str:
        """The name of an ended job is refused, unless `resume` says that this is the same part."""
        return self._change(partial(self._switch_job, job=name.strip(), resume=resume))

    def end_job(self) -> str:
        return self._change(partial(self._switch_job, job=None, resume=False))

    def describe_part(self, job: str, **fields: str | None) -> str:
        """Set a job's `part_number`, `serial`, `material` or `operator`; None clears one."""

        def change(db: Db, actor: log.Actor) -> str:
            return parts.describe(db, actor, job_totals.job(db, job).name, fields)

        return self._commit(change)[0]

    def sign_off(
        self, job: str, decision: parts.Decision, note: str = "", basis: str | None = None
    ) -> str:
        """Accept or reject an ended job. Given an assessment's `basis`, only if it still holds."""
        facts = job, decision, note, basis, self._folder.is_monitored
        return self._commit(lambda db, actor: acceptance.sign_off(db, actor, *facts))[0]

    def select_recipe(self, recipe: str) -> str:
        return self._change(partial(recipes.select, recipe=recipe))

    def set_threshold(self, threshold: float | None, recipe: str | None = None) -> str:
        """None returns to the model's own. The answer warns of 0 and 1."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"the threshold is {threshold}, but must lie between 0 and 1")
        return self._adjust(recipe, threshold=threshold)

    def set_scale(self, mm_per_px: float | None, recipe: str | None = None) -> str:
        if mm_per_px is not None and not 0 < mm_per_px < 1000:
            raise InputError(f"the scale is {mm_per_px}, but must lie between 0 and 1000 mm")
        return self._adjust(recipe, mm_per_px=mm_per_px)

    def set_mask(self, points: list[list[float]] | None, recipe: str | None = None) -> str:
        """Measure only inside this polygon of [x, y] pixels; None is the whole picture."""
        try:
            PoolSettings(mask=points)
        except ValueError as error:
            raise InputError("a mask is 3 to 200 points, each [x, y] in pixels") from error
        return self._adjust(recipe, mask=points)

    def set_band(self, name: str, low: float, high: float, recipe: str | None = None) -> str:
        """Alarm while the measure `name` is outside these edges, in the unit now published."""
        if not -math.inf < low < high < math.inf:
            raise InputError(f"the band is {low:g} to {high:g}, but must be lowest, then highest")

        def change(db: Db, actor: log.Actor) -> str:
            unit = recipes.choice(db, recipe)[1].units.of(measures.checked(name))
            return recipes.change_bands(db, actor, {name: Band(low, high, unit)}, recipe)

        return self._change(change, recipe)

    def learn_bands(self, job: str, names: Collection[str] = (), recipe: str | None = None) -> str:
        """Learn bands from a good job. One set by hand stays, unless it is among `names`."""
        with self._folder.reading() as db:
            units = recipes.choice(db, recipe)[1].units
            learned = learn_bands(db, job, units, names)

        def change(db: Db, actor: log.Actor) -> str:
            current = recipes.choice(db, recipe)[1]
            if current.units != units:
                raise InputError("the scale changed while the bands were learned; try again")
            by_hand = {name for name, band in current.bands.items() if not band.job} - {*names}
            bands = {name: band for name, band in learned.items() if name not in by_hand}
            return recipes.change_bands(db, actor, bands, recipe)

        return self._change(change, recipe)

    def widen_signal_bands(self, job: str) -> list[str]:
        """Make room for a good job's signals in its recipe's learned bands; name those bands."""
        with self._folder.reading() as db:
            if not any(name.startswith(measures.SIGNAL) for name in layer_measures.of_job(db, job)):
                return []
            used = history.settings_in(db, job)
            recipe, current = recipes.choice(db, used[-1].values.get("recipe") if used else None)
            learned = learn_bands(db, job, current.units)
        by_hand = {name for name, band in current.bands.items() if not band.job}
        bands = {
            name: band.with_room_for(current.bands.get(name))
            for name, band in learned.items()
            if name.startswith(measures.SIGNAL) and name not in by_hand
        }
        if bands:
            self._change(lambda db, actor: recipes.change_bands(db, actor, bands, recipe), recipe)
        return list(bands)

    def clear_bands(self, names: Collection[str] = (), recipe: str | None = None) -> str:
        """Remove the bands of these measures, or all."""

        def change(db: Db, actor: log.Actor) -> str:
            removed = map(measures.checked, names or recipes.choice(db, recipe)[1].bands)
            return recipes.change_bands(db, actor, dict.fromkeys(removed), recipe)

        return self._change(change, recipe)

    def set_region(
        self, region: Region | None, drop_model: bool = False, recipe: str | None = None
    ) -> str:
        """Read another part of the sensor; None is the region that the camera was found with.

        A region whose frames the model cannot judge is refused, unless `drop_model` lets it set
        the model aside until one has been trained on the new frames.
        """
        fields = region.model_dump() if region else None

        def change(db: Db, actor: log.Actor) -> str:
            return regions.change(db, actor, fields, drop_model, recipe, self._folder.is_monitored)

        return self._change(change, recipe)

    def shadow(self, model: str | None, recipe: str | None = None) -> str:
        """Score a registered model beside the active one, without publishing; None stops."""
        if model is not None:
            self._folder.registry.load(model)
        return self._adjust(recipe, shadow=model)

    def promote(self, model: str, now: bool = False, recipe: str | None = None) -> str:
        """Make a registered model active: when the open job has ended, unless `now`."""
        self._folder.registry.load(model)

        def change(db: Db, actor: log.Actor) -> str:
            wait = not now and jobs.open_job(db) is not None
            return recipes.promote(db, actor, model, wait, recipe)

        return self._change(change, recipe)

    def take_baseline(self) -> str:
        """Have the model take the view of the last few seconds of lit frames as its own.

        It keeps all that it has learned. The result is a new model, which can be rolled back.
        """
        folder = self._folder
        with folder.reading() as db:
            recipe, choice = recipes.choice(db)
            if choice.model is None:
                raise InputError(f"recipe {recipe} has no model, so it needs no baseline")
            moved, change = for_present_view(db, folder.registry.load(choice.model))
        folder.registry.add(moved)
        original = models.original_of(folder, choice.model)
        made = models.Retraining(recipe, moved.id, choice.model, original, models.BASELINE)
        return self._change(partial(models.take_baseline, made=made, change=str(change)), recipe)

    def roll_back(self, recipe: str | None = None) -> str:
        return self._change(partial(recipes.roll_back, recipe=recipe), recipe)

    def label(self, run: str, first_seq: int, last_seq: int, label: str) -> Labelled:
        """Say what a range of frames really was. Pixels still in the monitor's memory are kept."""
        return self._label(Label(run, first_seq, last_seq, label), "")

    def label_alarm(self, alarm: str, label: str) -> Labelled:
        with self._folder.reading() as db:
            frames = labelling.of_alarm(db, alarm, label)
        return self._label(frames, f" (alarm {alarm})")

    def undo_label(self, number: int) -> str:
        """Take back a label, or a whole import, by the number of its label set."""
        done = self._change(partial(labels.undo, number=number))
        labels.settle(self._folder)
        return done

    def _switch_job(self, db: Db, actor: log.Actor, job: str | None, resume: bool) -> str:
        if job != jobs.open_job(db) and jobs.is_left_to_cell(db) and self._folder.is_monitored:
            raise InputError(
                "the cell keeps naming its own job, and would undo this at once; start and end "
                "jobs at the cell",
                "refused",
            )
        if job is not None and not resume and jobs.is_used(db, job):
            raise InputError(
                f"there already is a job {job}; give another part a name of its own, or add "
                "--resume to go on with the same part"
            )
        return jobs.switch(db, actor, job)

    def _label(self, label: Label, remark: str) -> Labelled:
        name = labels.class_name(label.label)
        with self._folder.reading() as db:
            is_stored = labelling.is_stored(db, label)
        if not is_stored and self._folder.is_monitored:
            # The newest frames and verdicts are still in the monitor's memory.
            asking = Control(self._folder, self._actor, self._pause)
            asking._change(partial(labelling.ask_for_frames, label=label))
        fetch_frames(self._folder, [label])
        note = f"frames {label.first_seq} to {label.last_seq} of run {label.run}{remark} are {name}"

        def change(db: Db, actor: log.Actor) -> Labelled:
            labelling.check_range(db, label)
            return labelling.outcome(db, labels.add(db, actor, "person", note, [label]))

        done = self._commit(change)[0]
        labels.settle(self._folder)
        return done

    def _adjust(self, recipe: str | None, **values: Any) -> str:
        return self._change(partial(recipes.adjust, recipe=recipe, **values), recipe)

    def _change(self, change: Callable[[Db, log.Actor], str], recipe: str | None = None) -> str:
        """Make a change, and wait for the monitor's answer to this one."""
        done, number = self._commit(change, recipe)
        deadline_s = time.monotonic() + _FOLLOW_S
        while True:
            monitored = self._folder.is_monitored
            with self._folder.reading() as db:
                stored, followed = requests.get(db, number), get_state(db, "followed", 0)
            if stored.refusal:
                raise MeltwatchError(stored.refusal, "refused")
            if followed >= stored.entry or not monitored:
                return done
            self._wait(deadline_s, "it is stored, but the monitor has not followed")

    def _commit(
        self, change: Callable[[Db, log.Actor], Answer], recipe: str | None = None
    ) -> tuple[Answer, int]:
        """Wait while the monitor may yet refuse another change, so that none builds on that."""
        deadline_s = time.monotonic() + _FOLLOW_S
        while True:
            with self._folder.writing() as db:
                if not (requests.unanswered(db) and self._folder.is_monitored):
                    if self._expect:
                        requests.check(db, self._expect, recipe)
                    before, done = recipes.in_force(db), change(db, self._actor)
                    switch = recipes.Switch(before, recipes.in_force(db))
                    return done, requests.add(db, self._request, str(done), switch)
            self._wait(deadline_s, "nothing was done: the monitor has not followed another change")

    def _wait(self, deadline_s: float, complaint: str) -> None:
        if time.monotonic() > deadline_s:
            raise MeltwatchError(f"{complaint} in {_FOLLOW_S} s", "unanswered")
        self._pause()
