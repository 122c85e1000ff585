"""Turning a batch of frames into a verdict for each."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from itertools import count, repeat
from typing import Any, Literal, NamedTuple

import numpy as np

from meltwatch_models.errors import InputError
from meltwatch_models.frames import Floats, Frame
from meltwatch_models.info import Capture
from meltwatch_models.model import Model
from meltwatch_models.preparation import Preparation
from meltwatch_stream.judging.geometry import Geometry
from meltwatch_stream.judging.laser_gate import LaserGate, Sight
from meltwatch_stream.judging.picture import measure_levels
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.judging.verdicts import TimedBatch, Verdicts, published
from meltwatch_stream.messages import AlarmKind, FrameMessage, Pool, Verdict
from meltwatch_stream.settings.schema import LaserSettings

_WORTH_SHARING_BYTES = 4 * 2**20
_PICTURE_FAULTS = {
    Sight.DARK: "the laser is on, but the camera sees no pool; check the window, lens and aim",
    Sight.DIM: (
        "a pool stays in view, but far dimmer than in training; check the window and the "
        "exposure, or send laser_on = false if the part only glows"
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
    pools: Iterable[list[float] | None]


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
        self._seen: tuple[Frame, Capture | None] | None = None
        self._lit_peak: float | None = None
        self._unit: Literal["mm", "px"] = "mm" if recipe.pool.mm_per_px else "px"

    def check_successor(self, model: Model) -> None:
        """Refuse a model that does not fit the frames that this judge has been seeing."""
        if self._seen is not None:
            model.check([self._seen[0]], self._seen[1])
        if self._lit_peak is not None and not model.in_range(np.array([self._lit_peak]))[0]:
            raise InputError(model.range_misfit(self._lit_peak))

    def follow(self, earlier: "Judge") -> None:
        self._gate.follow(earlier._gate)
        self._lit_peak = earlier._lit_peak
        if earlier._seen is not None:
            self._adapt(*earlier._seen)

    def measure(self, taken: TimedBatch) -> Measures:
        batch = taken.batch
        self._adapt(batch.frames[0], taken.capture)
        images = self._prepare(self._preparation, batch.frames)
        self._lap("prepare")
        levels = measure_levels(images)
        full_scale = batch.full_scale or (255 if batch.frames[0].dtype == np.uint8 else None)
        sights = self._gate.sights(levels, taken.at_s, taken.contexts, full_scale)
        lit = Sight.LIT in sights
        pools = self._geometry.measure(images, levels).tolist() if lit else repeat(None)
        self._lap("measure")
        return Measures(images, levels.peak, sights, pools)

    def judge(self, taken: TimedBatch, measures: Measures) -> Verdicts:
        batch, _, first_seq, at_s, contexts = taken
        images, peaks, sights, pools = measures
        model = None if self.misfit else self._recipe.model
        problem: tuple[AlarmKind, str] | None = None
        scores: Any = repeat(None)
        kinds: Any = repeat(None)
        novelties: Any = repeat(None)
        embedding = None
        if model is not None and Sight.LIT in sights:
            if model.info.preparation is not self._preparation:
                images = self._prepare(model.info.preparation, batch.frames)
                peaks = images.max(axis=(1, 2))
            problem = self._mark_out_of_range(model, peaks.tolist(), sights)
            outputs = model.infer(images)
            scores, kinds = published(outputs.score), model.likeliest_defects(outputs)
            novelties = novelties if outputs.novelty is None else published(outputs.novelty)
            embedding = outputs.embedding
        self._lap("infer")

        messages = []
        threshold, run, number, unit = self._recipe.threshold, self._run, self._number, self._unit
        model_id = self._recipe.model.id if self._recipe.model else None
        verdict: Verdict
        for seq, t_us, sight, score, kind, novelty, shape, context, camera_id, camera_us in zip(
            count(first_seq), batch.t_us, sights, scores, kinds, novelties, pools, contexts,
            batch.camera_ids or repeat(None), batch.camera_t_us or repeat(None), strict=False,
        ):  # fmt: skip
            pool = Pool(unit, *shape) if not sight and shape and shape[2] else None
            if sight or score is None or score != score:
                verdict = "idle" if sight == Sight.IDLE else "unknown"
                defect = score = kind = novelty = None
            elif score >= threshold:
                verdict, defect = "defect", True
            else:
                verdict, defect, kind = "ok", False, None
            messages.append(
                FrameMessage(
                    1, run, seq, t_us, verdict, defect, score, kind, model_id, number,
                    novelty, pool, context, camera_id, camera_us,
                )
            )  # fmt: skip
        if self.misfit:
            return Verdicts(messages, at_s, None, ("model", str(self.misfit)), 1)
        if (worst := max(sights)) <= Sight.IDLE:
            return Verdicts(messages, at_s, embedding)
        share = sum(sight > Sight.IDLE for sight in sights) / len(sights)
        return Verdicts(
            messages, at_s, embedding, problem or ("picture", _PICTURE_FAULTS[worst]), share
        )

    def _prepare(self, preparation: Preparation, frames: Sequence[Frame]) -> Floats:
        """Reading large frames is most of the work, so a backlog of them is shared."""
        half = len(frames) // 2
        if 2 * half * frames[0].nbytes < _WORTH_SHARING_BYTES:
            return preparation.apply(frames)
        shared = self._worker.submit(preparation.apply, frames[:half])
        own = preparation.apply(frames[half:])
        # A busy worker must not hold the loop up.
        return np.concatenate(
            [preparation.apply(frames[:half]) if shared.cancel() else shared.result(), own]
        )

    def _mark_out_of_range(
        self, model: Model, peaks: list[float], sights: list[Sight]
    ) -> tuple[AlarmKind, str] | None:
        low, high = model.peak_limits
        outlier = None
        if not low <= min(peaks) <= max(peaks) <= high:
            for index, peak in enumerate(peaks):
                if sights[index] == Sight.LIT and not low <= peak <= high:
                    sights[index], outlier = Sight.OUT_OF_RANGE, peak
        if sights[-1] == Sight.LIT:
            self._lit_peak = max(peaks[-1], 0.9 * (self._lit_peak or 0))
        return None if outlier is None else ("model", model.range_misfit(outlier))

    def _adapt(self, frame: Frame, capture: Capture | None) -> None:
        """Set up for these frames, unless they are like the last ones."""
        if self._seen is not None:
            last, last_capture = self._seen
            if last.shape == frame.shape and last.dtype == frame.dtype and last_capture is capture:
                return
        self._seen, self.misfit = (frame.copy(), capture), None
        # Geometry has a resolution of its own, so that a new model does not move the widths.
        self._preparation = Preparation.for_sizes([frame.shape])
        self._geometry = Geometry(self._preparation, self._recipe.pool)
        if (model := self._recipe.model) is not None:
            if model.info.preparation.model_dump() == self._preparation.model_dump():
                self._preparation = model.info.preparation
            try:
                model.check([frame], capture)
            except InputError as error:
                self.misfit = error
