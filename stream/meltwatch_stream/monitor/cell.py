"""The parts of a running monitor, and the changes that may be made to them between batches."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

import msgspec

from meltwatch_models.errors import InputError
from meltwatch_models.info import Capture
from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.alarms.detection import AlarmDetection
from meltwatch_stream.alarms.outbox import Outbox
from meltwatch_stream.clock import MAX_LAG_S, ProcessClock, now_us
from meltwatch_stream.inputs.context import ContextTrack
from meltwatch_stream.inputs.inbox import Inbox
from meltwatch_stream.judging.counters import Counters
from meltwatch_stream.judging.judge import Judge
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.messages import Alarm, Reply, Status
from meltwatch_stream.monitor.loop_calls import LoopCalls
from meltwatch_stream.monitor.recipe_loader import RecipeLoader
from meltwatch_stream.monitor.requests import RequestHandler
from meltwatch_stream.mqtt.address import BrokerAddress
from meltwatch_stream.mqtt.link import Link
from meltwatch_stream.recording.recorder import Recorder
from meltwatch_stream.settings import Settings
from meltwatch_stream.sources.opening import camera_settings, open_source
from meltwatch_stream.sources.replay import Replay
from meltwatch_stream.store import alarms, jobs, log, recipes, runs
from meltwatch_stream.store.folder import DataFolder, set_state
from meltwatch_stream.store.writer import StoreWriter

_CONTEXT = log.Actor("context", "monitor")


class Cell:
    """Only the monitor's thread may use it. `stack` closes what it opens."""

    def __init__(
        self,
        settings: Settings,
        run: str,
        broker: str,
        loader: RecipeLoader,
        folder: DataFolder,
        stack: ExitStack,
    ) -> None:
        self.settings, self.run = settings, run
        self.counters, self.calls = Counters(), LoopCalls()
        in_force = loader.open(folder)
        recipe = loader.load(*in_force)
        self.source = stack.enter_context(closing(open_source(settings, recipe.camera)))
        self.replay = replay = self.source if isinstance(self.source, Replay) else None
        self.unpaced = replay is not None and replay.fps is None
        """The source waits for the monitor, so nothing need be lost."""
        self.clock = ProcessClock(self.stated_fps if self.unpaced else None)
        worker = stack.enter_context(ThreadPoolExecutor(1, "meltwatch-work"))
        self._judge_by = partial(
            Judge, laser=settings.laser, run=run, counters=self.counters, worker=worker
        )
        self.judge = self._judge_by(recipe, number=0)
        self._capture = self.source.capture

        with folder.writing() as db:
            set_state(db, "broker", broker)
            runs.begin(db, run, settings.source, now_us())
            job, undelivered = jobs.open_job(db), alarms.undelivered(db)
            left_active, unacknowledged = alarms.active(db), alarms.unacknowledged(db)
        self.writer = stack.enter_context(closing(StoreWriter(folder)))
        self.recorder = stack.enter_context(
            closing(Recorder(settings.recording, folder, run, borrowed=not replay))
        )
        self.context = ContextTrack(settings.laser.context_stale_s, job, self._job_changed)
        self.requests = RequestHandler(
            self, run, folder, self.writer, self.recorder, loader, in_force
        )
        self.inbox = Inbox(self.context, settings.mqtt.commands, self.requests.submit, self.reply)
        self.link = Link(
            BrokerAddress.parse(broker),
            settings.mqtt,
            settings.cell,
            f"meltwatch-{run}",
            self._will,
            self.inbox.receive,
        )
        stack.callback(self.link.close)
        self.outbox = Outbox(self.link, self.writer, undelivered)
        book = AlarmBook(run, self.outbox.add)
        book.resume(left_active, unacknowledged)
        self.detection = AlarmDetection(
            settings, book, self.recorder.clips, worker, self.clock.now_s()
        )
        self._note_settings()
        self.requests.start()

    @property
    def stated_fps(self) -> float | None:
        """The source's own word on its frames per second of the process."""
        if self.replay:
            return self.replay.fps or self.replay.reader.fps
        return self.source.capture.fps if self.source.capture else None

    def capture(self) -> Capture | None:
        """How the frames are being taken; a camera only tells once it has been found."""
        if (capture := self.source.capture) is not self._capture:
            self._capture = capture
            self._note_settings()
        return capture

    def review(self, fps: float | None) -> None:
        """Follow the passing of time."""
        if step_us := self.clock.wall_step_us():
            self.context.shift(step_us)
        # Context must age, and jobs must end, while no frames come.
        self.context.advance(now_us() - int(MAX_LAG_S * 1e6))
        self.detection.tune(self.judge.recipe, fps)
        self.detection.review(self.clock.now_s(), self.counters.seen, self.context.current)

    def switch(self, recipe: Recipe) -> None:
        """Judge by `recipe` from the next frame on; on an error nothing has changed."""
        before = self.judge.recipe
        if recipe.camera != before.camera:
            self._check_region(recipe)
            self.source.reconfigure(camera_settings(self.settings, recipe.camera))
        else:
            for role in ("model", "upcoming", "shadow"):
                if (model := getattr(recipe, role)) and model is not getattr(before, role):
                    self.judge.check_successor(model)
        if recipe.describe() == before.describe():
            self.judge.recipe = recipe
            return
        earlier, self.judge = self.judge, self._judge_by(recipe, number=self.judge.number + 1)
        if recipe.camera == before.camera:
            self.judge.follow(earlier)
        self.detection.use(recipe)
        self._capture = self.source.capture
        self._note_settings()

    def call(self, change: Callable[[], object]) -> None:
        self.calls.call(change)

    def acknowledge(self, alarm: Alarm, by: str, t_us: int) -> None:
        self.detection.book.acknowledge(alarm, by, t_us)

    def set_job(self, job: str | None) -> None:
        self.context.set_job(job)

    def reply(self, reply: Reply) -> None:
        self.link.send("reply", msgspec.json.encode(reply))

    def end(self) -> None:
        """Clear the alarms, and end a job that only a replay had opened."""
        self.detection.close()
        if self.replay and self.context.job is not None and self.context.job == self.replay.job:
            self.context.set_job(None)
            self._job_changed(None, now_us())

    def _check_region(self, recipe: Recipe) -> None:
        if recipe.model and (region := recipe.camera.region):
            recipe.model.info.preparation.check((region.height, region.width))

    def _job_changed(self, job: str | None, t_us: int) -> None:
        # Here, not at the desk's pace, so that the next job is all judged by the new model.
        if model := self.judge.recipe.upcoming:
            self.judge.recipe = recipe = replace(self.judge.recipe, upcoming=None)
            try:
                self.switch(replace(recipe, model=model, threshold=model.info.threshold))
            except InputError as error:
                self.writer.submit(partial(recipes.withdraw, recipe=recipe.name, why=str(error)))
        self.writer.submit(partial(jobs.switch, actor=_CONTEXT, job=job, t_us=t_us))

    def _note_settings(self) -> None:
        note = self.run, self.judge.number, now_us(), self.judge.recipe.describe(), self._capture
        self.writer.submit(lambda db: runs.note_settings(db, *note))

    def _will(self) -> bytes:
        return msgspec.json.encode(Status(t_us=now_us(), state="offline", run=self.run))
