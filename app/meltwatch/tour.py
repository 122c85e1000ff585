"""The demo's walk through the loop: a mistake, a correction, a better model.

Nothing is staged. Every figure is read from the data folder, and where nobody acts, the
simulator's ground truth or the demo stands in and says so.
"""

import itertools
import math
import time
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import msgspec

from meltwatch.report.wording import counted, percent, place
from meltwatch.task import Task
from meltwatch_stream.control import Control
from meltwatch_stream.messages import FrameMessage
from meltwatch_stream.simulator import SimulatedCell, toolpath
from meltwatch_stream.store import recipes, verdicts
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.labelling.labels import Label
from meltwatch_stream.store.log import Actor
from meltwatch_stream.store.promotion_checks import FALSE_ALARMS, PromotionCheck
from meltwatch_stream.store.queries import history

UNKNOWN_KIND = "stubbing"
TRACKS_FOR_THE_GATE = 12
_EPISODES_FOR_PROOF = 3
_TRUTH = Actor("simulator's ground truth", "command line")


class Seen(NamedTuple):
    """An episode of the kind that the first model never learned, as the monitor judged it."""

    track: int
    first: FrameMessage
    frames: int
    flagged: int


class Tour:
    """Step `steps()` about once a second. `say` gets each step; `count` may add to the last."""

    def __init__(
        self,
        folder: DataFolder,
        cell: SimulatedCell,
        say: Callable[[str], object],
        count: Callable[[str], object],
        patience_s: float,
    ) -> None:
        self._folder, self._cell, self._patience_s = folder, cell, patience_s
        self._say, self._count = say, count
        self._seen: list[Seen] = []
        self._run, self._labelled_until = "", 0

    def steps(self) -> Generator[None, None, None]:
        self._say(
            f"Step 1 of 5. The model has learned good frames and dripping, but no {UNKNOWN_KIND}. "
            "Open the console and watch: dripping raises a defect alarm."
        )
        while not (missed := [each for each in self._look() if 2 * each.flagged < each.frames]):
            yield
        first, mistake = missed[0].first.model, missed[0]
        self._say(
            f"Step 2 of 5, a mistake. The simulator knows of {UNKNOWN_KIND} in "
            f"{place(mistake.first.context)}, but the model flagged {mistake.flagged} of its "
            f"{mistake.frames} frames. To correct it, open Review, Latest frames, that track; "
            f"mark frames {mistake.first.seq} to {mistake.first.seq + mistake.frames - 1} and "
            "press 1."
        )
        for tracks in itertools.count(TRACKS_FOR_THE_GATE, TRACKS_FOR_THE_GATE // 2):
            yield from self._correct(tracks)
            gate = yield from self._retrain()
            if gate and gate.verdict == "pass":
                yield from self._promote(gate, first)
                yield from self._prove(first)
                return
            if gate:
                self._say(f"The gate says {gate.verdict}. {' '.join(gate.reasons)} So we go on.")

    def _correct(self, tracks: int) -> Iterator[None]:
        while len(built := sorted({each.track for each in self._look()})) <= tracks:
            self._count(
                f"The gate needs about {tracks} labelled tracks with {UNKNOWN_KIND}, and "
                f"{len(built)} are built. The simulator's ground truth will then label the rest."
            )
            yield
        until = int(toolpath.start_s(built[tracks]) * self._cell.settings.fps)
        found = []
        for label, frames in itertools.groupby(
            range(self._labelled_until, until), lambda index: self._cell.truth(index).label
        ):
            if label != "idle":
                first, *rest = frames
                found.append(Label(self._run, first, first + len(rest), label))
        with self._folder.writing() as db:
            note = f"frames {self._labelled_until} to {until - 1} are as the simulator made them"
            labels.add(db, _TRUTH, "inspection", note, found)
        self._labelled_until = until
        self._say(
            "Step 3 of 5, the correction. Standing in for an inspection, the simulator's ground "
            f"truth has labelled {counted(built[tracks], 'track')}. Under Models, press Start "
            f"retraining, or the demo will in {self._patience_s:g} s."
        )

    def _retrain(self) -> Generator[None, None, PromotionCheck | None]:
        known = self._folder.registry.ids()
        yield from self._wait_for_the_user(lambda: self._folder.registry.ids() != known)
        # After or during the user's own retraining, this one only reports what came of it.
        while True:
            task = Task("Retraining", "retrain", f"--data-dir={self._folder.path}", "--by=demo")
            try:
                while task.is_running:
                    self._count(f"Retraining with CADA: {(task.steps or ['starting'])[-1]}")
                    yield
            finally:
                task.stop()
            if task.result is None:
                self._say(f"Retraining failed: {task.error}")
                return None
            if task.result["outcome"] != "busy":
                return msgspec.convert(task.result["gate"], PromotionCheck | None)
            yield

    def _promote(self, gate: PromotionCheck, first: str | None) -> Iterator[None]:
        gains = "; ".join(
            f"{each.name} {percent(each.active)} to {percent(each.challenger)}"
            for each in gate.comparisons
            if UNKNOWN_KIND in each.name or each.name == FALSE_ALARMS
        )
        self._say(
            f"Step 4 of 5, a better model. {gate.challenger} passed the gate, on tracks that "
            f"neither model trained on: {gains}. Under Models, press Promote now, or the demo "
            f"will in {self._patience_s:g} s."
        )

        def has_decided() -> bool:
            with self._folder.reading() as db:
                withdrawn = recipes.was_rolled_back(db, gate.challenger)
                return withdrawn or recipes.choice(db)[1].model != first

        yield from self._wait_for_the_user(has_decided)
        if not has_decided():
            Control(self._folder, Actor.local("demo")).promote(gate.challenger, now=True)

    def _prove(self, first: str | None) -> Iterator[None]:
        def since() -> list[Seen]:
            return [each for each in self._look() if each.first.model not in (first, None)]

        while len(later := since()) < _EPISODES_FOR_PROOF:
            self._count(f"Waiting for a new model to meet {UNKNOWN_KIND} on the cell.")
            yield
        before, after = (
            percent(sum(each.flagged for each in seen) / sum(each.frames for each in seen))
            for seen in ([each for each in self._seen if each.first.model == first], later)
        )
        self._say(
            f"Step 5 of 5. Model {later[-1].first.model} took over between two frames. It flagged "
            f"{after} of the frames of the next {len(later)} {UNKNOWN_KIND} episodes; the first "
            f"model flagged {before}. Under Jobs, open the job for its defect map and report."
        )

    def _wait_for_the_user(self, has_acted: Callable[[], bool]) -> Iterator[None]:
        end_s = time.monotonic() + self._patience_s
        while time.monotonic() < end_s and not has_acted():
            yield

    def _look(self) -> list[Seen]:
        """The episodes of the unknown kind whose verdicts have been logged."""
        fps = self._cell.settings.fps
        with self._folder.reading() as db:
            self._run = next(iter(history.sources(db)), "")
            until_s = (verdicts.last_seq(db, self._run) or 0) / fps
            since_s = self._seen[-1].first.seq / fps if self._seen else -1
            for episode in self._cell.episodes(until_s):
                is_new = since_s < episode.start_s and episode.end_s <= until_s
                if episode.kind != UNKNOWN_KIND or not is_new:
                    continue
                span = math.ceil(episode.start_s * fps), math.ceil(episode.end_s * fps) - 1
                if judged := list(verdicts.read(db, self._run, *span)):
                    track = toolpath.place_at(episode.start_s).track
                    flagged = sum(each.verdict == "defect" for each in judged)
                    self._seen.append(Seen(track, judged[0], len(judged), flagged))
        return self._seen
