"""Choosing what recordings are judged by, and having the workers judge them."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import msgspec
import numpy as np

from meltwatch.analysis import learning
from meltwatch.analysis.parts import JudgedPart, Part, judge_part, sample_of
from meltwatch.analysis.planning import Opened, Planned
from meltwatch.analysis.results import PICTURE_SIDE, JudgedBy
from meltwatch.analysis.storing import Judged, MeasuredReference
from meltwatch.analysis.usual import Usual
from meltwatch.analysis.workers import Workers, WorkerTask
from meltwatch.report.pictures import shrunk
from meltwatch_models.errors import InputError
from meltwatch_models.model import Model
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.monitor.recipe_loader import RecipeLoader
from meltwatch_stream.settings import Settings
from meltwatch_stream.store import models, recipes
from meltwatch_stream.store.folder import DataFolder, get_state, set_state
from meltwatch_stream.store.frames import Packed
from meltwatch_stream.store.recordings import KnownRecording

_decode_part = msgspec.msgpack.Decoder(JudgedPart).decode


class Judging:
    """Only a model that is named judges. One that became active in the folder later does not."""

    def __init__(
        self, folder: DataFolder, settings: Settings, loader: RecipeLoader, workers: Workers
    ) -> None:
        self._folder, self._settings, self._workers = folder, settings, workers
        self.recipe = loader.as_configured(folder)
        self._judged_by: JudgedBy = "model" if self.recipe.model else "itself"
        self._references: Sequence[Opened] = ()
        self._reference: MeasuredReference | None = None

    def basis_of(self, recording: Opened) -> str:
        bearing = self._settings.laser, self._settings.alarms, self.recipe.describe()
        return recording.basis(version("meltwatch"), self._judged_by, *bearing)

    def refer_to(self, references: Sequence[Opened]) -> None:
        """Judge by a model of these recordings, which is trained once."""
        folder = self._folder
        key = "reference " + " ".join(each.basis(each.region) for each in references)
        with folder.reading() as db:
            model_id = get_state(db, key)
        if model_id is None or not folder.registry.path(model_id).exists():
            with tempfile.TemporaryDirectory() as scratch:
                path = Path(scratch, "reference.onnx")
                learning.save_reference_model(references, path, self._workers.progress)
                models.add(folder, trained := Model.load(path), path)
            with folder.writing() as db:
                set_state(db, key, model_id := trained.id)
                if recipes.choice(db)[1].model is None:
                    recipes.promote(db, recipes.SETTINGS, model_id, wait=False)
        self.recipe = _with_model(self.recipe, folder.registry.load(model_id))
        learned = learning.signal_bands(references, self.recipe.pool.hold_s)
        self.recipe = replace(self.recipe, bands=learned | self.recipe.bands)
        self._judged_by, self._references = "reference", references

    def judge(self, new: Sequence[Planned]) -> Iterator[Judged]:
        """Each recording as soon as all its parts are judged."""
        if not new:
            return iter(())
        if self._references and self._reference is None:
            self._reference = self._measure_references()
        waiting = [Judged(*each, self.recipe, self._judged_by, self._reference) for each in new]
        if self._judged_by == "itself":
            waiting = self._with_own_models(waiting)
        return self._judge("Judging frames", waiting)

    def _with_own_models(self, waiting: Sequence[Judged]) -> list[Judged]:
        by_name = {f"{each.basis}-model": each for each in waiting}
        tasks = {
            name: WorkerTask(
                partial(learning.own_model, each.opened),
                learning.frames_read(each.opened),
                each.opened.frame_bytes,
            )
            for name, each in by_name.items()
        }
        for name in self._workers.run("Learning what is usual", tasks):
            try:
                model = Model(self._workers.result(name))
            except InputError as error:
                why = f"{by_name[name].opened.found.shown} has no verdicts: {error}"
                by_name[name] = replace(by_name[name], problem=why)
            else:
                self._folder.registry.add(model)  # for the console's heat maps
                by_name[name] = replace(by_name[name], recipe=_with_model(self.recipe, model))
        return list(by_name.values())

    def _measure_references(self) -> MeasuredReference:
        unstored = KnownRecording("reference", "reference", "", None, "")
        waiting = [
            Judged(each, unstored, f"reference-{self.basis_of(each)}", self.recipe, "reference")
            for each in self._references
        ]
        judged = list(self._judge("Measuring the reference", waiting))
        batches = (batch for each in judged for batch in each.batches())
        usual = Usual.of(batches, sum(each.reader.length for each in self._references))
        part = next(judged[0].parts())
        kept = [each for batch in part.messages() for each in batch if each.seq in part.pixels]
        if not kept:
            return MeasuredReference(usual, None)
        plainest = kept[np.argmin(np.nan_to_num(usual.strengths(kept), nan=np.inf))]
        return MeasuredReference(
            usual, Packed.of(shrunk(part.pixels[plainest.seq].unpack(), PICTURE_SIDE))
        )

    def _judge(self, step: str, waiting: Sequence[Judged]) -> Iterator[Judged]:
        spans = {
            f"{each.basis}-{each.known.run}-{span[1]}": (number, span)
            for number, each in enumerate(waiting)
            for span in each.opened.parts()
        }
        threaded = len(spans) < self._workers.cores
        tasks = {
            name: WorkerTask(
                partial(judge_part, self._part(waiting[number], *span, threaded)),
                span[2] - span[1],
                waiting[number].opened.frame_bytes,
            )
            for name, (number, span) in spans.items()
        }
        unfinished = Counter(number for number, _ in spans.values())
        for name in self._workers.run(step, tasks):
            number = spans[name][0]
            unfinished[number] -= 1
            if not unfinished[number]:
                names = [other for other in spans if spans[other][0] == number]
                yield replace(waiting[number], parts=partial(self._load, names))

    def _part(self, judged: Judged, lead_in: int, first: int, stop: int, threaded: bool) -> Part:
        opened, model = judged.opened, judged.recipe.model
        return Part(
            reader=opened.reader,
            timeline=opened.timeline.part(lead_in, stop),
            lead_in=lead_in,
            first=first,
            stop=stop,
            sample=sample_of(opened.reader.length, opened.frame_bytes),
            run=judged.known.run,
            job=judged.known.job,
            recipe=replace(judged.recipe, model=None),
            model=model.content if model else None,
            device=self._settings.device,
            laser=self._settings.laser,
            threaded=threaded,
        )

    def _load(self, names: Sequence[str]) -> Iterator[JudgedPart]:
        """A failed part fails the recording before any of it is stored."""
        for name in names:
            if not self._workers.has(name):
                self._workers.result(name)
        return (_decode_part(self._workers.result(name)) for name in names)


def _with_model(recipe: Recipe, model: Model) -> Recipe:
    return replace(recipe, model=model, threshold=model.info.threshold)
