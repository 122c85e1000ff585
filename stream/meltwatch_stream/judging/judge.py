"""Turning a batch of frames into a verdict for each."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import count, pairwise, repeat
from typing import Any, NamedTuple, TypeVar

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Floats, Frame
from meltwatch_models.info import Capture
from meltwatch_models.model import Judgement, Model
from meltwatch_models.preparation import Preparation
from meltwatch_stream.judging.geometry import Geometry, Measured, full_scale_of
from meltwatch_stream.judging.laser_gate import LaserGate, Sight
from meltwatch_stream.judging.optics import OpticsTracker, View
from meltwatch_stream.judging.picture import Levels, measure_levels
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.judging.verdicts import TimedBatch, Verdicts
from meltwatch_stream.messages import AlarmKind, FrameMessage, Verdict
from meltwatch_stream.settings.schema import LaserSettings

_WORTH_SHARING_BYTES = 4 * 2**20
_WORTH_SHARING_FRAMES = 16
Result = TypeVar("Result")
_PICTURE_FAULTS = {
    Sight.DARK: "the laser is on, but the camera sees no pool; check the window, lens and aim",
    Sight.DIM: (
        "a pool stays in view, but far dimmer than in training; check the window and the "
        "exposure; if the part only glows, have the cell report that the laser is off"
    ),
    Sight.INVALID: "the picture holds pixels that are not numbers; check the camera or the export",
    Sight.FROZEN: "the camera repeats one picture; check the camera and its driver",
    Sight.SATURATED: "the picture is saturated; lower the exposure or gain, or check the filter",
}


class Measures(NamedTuple):
    """What can be told of a batch without a model."""

    images: Floats
    peaks: Floats
    sights: list[Sight]
    pools: Callable[[], Sequence[Measured | None]]
    """Waits for the worker, which measures a backlog while the model judges it."""


class Judge:
    """Judges frames by one recipe. A change of recipe or model makes a new judge."""

    def __init__(
        self,
        recipe: Recipe,
        number: int,
        laser: LaserSettings,
        run: str,
        lap: Callable[[str], None],
        worker: Executor,
    ) -> None:
        self._recipe, self._number = recipe, number
        self.misfit: InputError | None = None
        self._run, self._lap, self._worker = run, lap, worker
        self._gate = LaserGate(laser, recipe.model.info.peak_range[0] if recipe.model else None)
        self._optics: OpticsTracker | None = None
        if recipe.model and (info := recipe.model.info).view:
            self._optics = OpticsTracker(info.view, info, worker)
        self._seen: tuple[Frame, Capture | None] | None = None
        self._lit_peak: float | None = None

    def check_successor(self, model: Model) -> None:
        """Refuse a model that does not fit the frames that this judge has been seeing."""
        if self._seen is not None:
            model.check([self._seen[0]], self._seen[1])
        if self._lit_peak is not None and not model.in_range(self._lit_peak):
            raise InputError(model.range_misfit(self._lit_peak))

    def follow(self, earlier: "Judge") -> None:
        self._gate.follow(earlier._gate)
        self._lit_peak = earlier._lit_peak
        if self._recipe.model is earlier._recipe.model:
            self._optics = earlier._optics
        if earlier._seen is not None:
            self._adapt(*earlier._seen)

    def measure(self, taken: TimedBatch) -> Measures:
        batch = taken.batch
        self._adapt(batch.frames[0], taken.capture)
        images = self._prepare(self._preparation, batch.frames)
        self._lap("prepare")
        levels = measure_levels(images)
        full_scale = full_scale_of(batch.frames[0], batch.full_scale)
        seen = levels if self._preparation.window else self._geometry.within_mask(images, levels)
        sights = self._gate.sights(seen, taken.at_s, taken.contexts, full_scale)
        pools = partial(self._measure_pools, taken, sights.copy(), images, levels)
        if self._recipe.model and len(sights) >= _WORTH_SHARING_FRAMES:
            measured = self._share(pools)
        else:
            measured = pools().copy
        self._lap("measure")
        return Measures(images, levels.peak, sights, measured)

    def _measure_pools(
        self, taken: TimedBatch, sights: list[Sight], images: Floats, levels: Levels
    ) -> list[Measured | None]:
        frames, contexts = taken.batch.frames, taken.contexts
        pools: list[Measured | None] = [None] * len(sights)
        lit: Sequence[int] = range(len(sights))
        if any(sights):
            if not (lit := [at for at in lit if not sights[at]]):
                return pools
            frames, contexts = [frames[at] for at in lit], [contexts[at] for at in lit]
            images, levels = images[lit], Levels._make(each[lit] for each in levels)
        shrunk = None if self._preparation.window else (images, levels)
        found = self._geometry.measure(frames, taken.batch.full_scale, contexts, shrunk)
        for at, each in zip(lit, found, strict=True):
            pools[at] = each
        return pools

    def judge(self, taken: TimedBatch, measures: Measures) -> Verdicts:
        batch, sights, at_s = taken.batch, measures.sights, taken.at_s
        model = None if self.misfit else self._recipe.model
        views = self._follow_optics(taken, measures) if model else []
        said = None
        if model is not None and Sight.LIT in sights:
            said = self._ask(model, batch.frames, measures, views)
        self._lap("infer")

        messages = []
        run, number = self._run, self._number
        model_id = self._recipe.model.id if self._recipe.model else None
        nothing: Any = repeat(None)
        answers = (said.verdicts, said.scores, said.kinds, said.novelties) if said else [None] * 4
        verdict: Verdict
        for seq, t_us, sight, pool, context, camera_id, camera_us, answer in zip(
            count(taken.first_seq), batch.t_us, sights, measures.pools(), taken.contexts,
            batch.camera_ids or nothing, batch.camera_t_us or nothing,
            zip(*(each or nothing for each in answers), strict=False), strict=False,
        ):  # fmt: skip
            defect, score, kind, novelty = answer
            unmeasured = None
            if sight:
                pool = None
            elif isinstance(pool, str):
                pool, unmeasured = None, pool
            if sight or defect is None:
                verdict = "idle" if sight == Sight.IDLE else "unknown"
                defect = score = kind = novelty = None
            elif defect:
                verdict = "defect"
            else:
                verdict, kind = "ok", None
            messages.append(
                FrameMessage(
                    1, run, seq, t_us, verdict, defect, score, kind, model_id, number,
                    novelty, pool, context, camera_id, camera_us, unmeasured,
                )
            )  # fmt: skip
        if self.misfit:
            return Verdicts(messages, at_s, None, ("model", str(self.misfit)), 1)
        embedding = said.outputs.embedding if said else None
        if (worst := max(sights)) <= Sight.IDLE:
            return Verdicts(messages, at_s, embedding, views=views)
        problem: tuple[AlarmKind, str] | None = None  # the optics have their own alarm
        if worst == Sight.OUT_OF_RANGE and model and said:
            problem = "model", model.range_misfit(said.peaks[sights.index(worst)])
        elif worst != Sight.OPTICS:
            problem = "picture", _PICTURE_FAULTS[worst]
        share = sum(Sight.IDLE < sight < Sight.OPTICS for sight in sights) / len(sights)
        return Verdicts(messages, at_s, embedding, problem, share, views)

    def _follow_optics(self, taken: TimedBatch, measures: Measures) -> list[tuple[int, View]]:
        if self._optics is None:
            return []
        sights = measures.sights
        in_view: Sequence[int] = range(len(sights))
        if any(sights):
            in_view = [at for at in in_view if sights[at] in (Sight.LIT, Sight.DIM)]
        at_s = taken.at_s if taken.timed else None
        return self._optics.follow(measures.images, in_view, at_s, taken.unpaced)

    def _ask(
        self,
        model: Model,
        frames: Sequence[Frame],
        measures: Measures,
        views: list[tuple[int, View]],
    ) -> Judgement:
        """The model's word on the corrected images. Marks in `sights` why any has no verdict."""
        images, sights = measures.images, measures.sights
        peaks: Floats | None = measures.peaks
        if model.info.preparation is not self._preparation:
            images, peaks = self._prepare(model.info.preparation, frames), None
        for (start, view), (end, _) in pairwise([*views, (len(sights), View())]):
            if view.blocks:
                sights[start:end] = [each or Sight.OPTICS for each in sights[start:end]]
            elif view.correction:
                images, peaks = images.copy() if peaks is not None else images, None
                images[start:end] = view.correction(images[start:end])
        said = model.judge(images, self._recipe.threshold, peaks)
        if None in said.verdicts:
            for at, (flagged, peak) in enumerate(zip(said.verdicts, said.peaks, strict=True)):
                if flagged is None and not sights[at]:
                    sights[at] = Sight.DIM if model.in_range(peak) else Sight.OUT_OF_RANGE
        if sights[-1] == Sight.LIT:
            self._lit_peak = max(said.peaks[-1], 0.9 * (self._lit_peak or 0))
        elif sights[-1] == Sight.OPTICS:
            self._lit_peak = None
        return said

    def _prepare(self, preparation: Preparation, frames: Sequence[Frame]) -> Floats:
        """Reading large frames is most of the work, so a backlog of them is shared."""
        half = len(frames) // 2
        if 2 * half * frames[0].nbytes < _WORTH_SHARING_BYTES:
            return preparation.apply(frames)
        shared = self._share(partial(preparation.apply, frames[:half]))
        own = preparation.apply(frames[half:])
        return np.concatenate([shared(), own])

    def _share(self, work: Callable[[], Result]) -> Callable[[], Result]:
        """Offer `work` to the worker, and return what fetches its result."""
        offered = self._worker.submit(work)
        # A busy worker must not hold the loop up.
        return lambda: work() if offered.cancel() else offered.result()

    def _adapt(self, frame: Frame, capture: Capture | None) -> None:
        """Set up for these frames, unless they are like the last ones."""
        if self._seen is not None:
            last, last_capture = self._seen
            if last.shape == frame.shape and last.dtype == frame.dtype and last_capture is capture:
                return
        self._seen, self.misfit = (frame.copy(), capture), None
        self._geometry = Geometry(frame.shape, self._recipe.pool)
        self._preparation = self._geometry.preparation
        if (model := self._recipe.model) is not None:
            # The laser gate and the optics compare with training, so they see what it saw.
            if model.info.preparation.frame_size == frame.shape:
                window = model.info.preparation.window
                self._preparation = Preparation.for_sizes([frame.shape], window=window)
            if model.info.preparation.model_dump() == self._preparation.model_dump():
                self._preparation = model.info.preparation
            try:
                model.check([frame], capture)
            except InputError as error:
                self.misfit = error
