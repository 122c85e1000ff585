"""The monitor's back office: it answers requests, and follows changes to the data folder.

It has its own thread, since loading a model or writing to disk may take long. Whatever touches
the monitor's state is handed to the monitor's thread, which does it between two batches.
"""

import logging
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_stream.control import Control
from meltwatch_stream.judging.recipe import Recipe
from meltwatch_stream.messages import (
    Acknowledge,
    Alarm,
    LabelMessage,
    Promote,
    Reply,
    Request,
    SelectRecipe,
    SetThreshold,
)
from meltwatch_stream.monitor.recipe_loader import RecipeLoader
from meltwatch_stream.recording.recorder import Recorder
from meltwatch_stream.review import labelling
from meltwatch_stream.store import alarms, jobs, log, recipes, requests
from meltwatch_stream.store.folder import DataFolder, Db, get_state, set_state
from meltwatch_stream.store.log import Event
from meltwatch_stream.store.recipes import Choice
from meltwatch_stream.store.writer import StoreWriter

MAX_REQUESTS = 10_000
_LOOK_S = 0.1
_OF_JOBS = Event.START_JOB, Event.END_JOB
logger = logging.getLogger("meltwatch")


class RequestTarget(Protocol):
    """What the desk may ask of the monitor. Only `call` may be used from the desk's thread."""

    def call(self, change: Callable[[], object]) -> None: ...
    def switch(self, recipe: Recipe) -> None: ...
    def acknowledge(self, alarm: Alarm, by: str, t_us: int) -> None: ...
    def set_job(self, job: str | None) -> None: ...
    def reply(self, reply: Reply) -> None: ...


class RequestHandler:
    def __init__(
        self,
        target: RequestTarget,
        run: str,
        folder: DataFolder,
        writer: StoreWriter,
        recorder: Recorder,
        loader: RecipeLoader,
        in_force: tuple[str, Choice],
    ) -> None:
        self._target, self._folder, self._writer, self._loader = target, folder, writer, loader
        self._run, self._recorder, self._in_force = run, recorder, in_force
        self._requests: queue.Queue[Request] = queue.Queue(MAX_REQUESTS)
        self._closing = threading.Event()
        self._lookout: Db | None = None
        self._thread = threading.Thread(target=self._work, name="meltwatch-requests", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def submit(self, request: Request) -> None:
        try:
            self._requests.put_nowait(request)
        except queue.Full:
            raise InputError(f"{MAX_REQUESTS} requests already wait; send it again later") from None

    def stop(self) -> bool:
        """Ask the thread to end, and tell whether it has."""
        self._closing.set()
        return not self._thread.is_alive()

    def _work(self) -> None:
        problem = None
        while not self._closing.is_set():
            try:
                self._follow()
                problem = None
            except Exception as error:  # the monitor must not go on without this thread
                if str(error) != problem:
                    logger.error("%s", problem := str(error))
            try:
                request = self._requests.get(timeout=_LOOK_S)
            except queue.Empty:
                continue
            with suppress(MeltwatchError):  # the monitor is stuck; the sender will ask again
                self._target.call(partial(self._target.reply, self._answer(request)))
        if self._lookout is not None:
            self._lookout.close()

    def _answer(self, request: Request) -> Reply:
        key = request.request if isinstance(request, LabelMessage) else request.id
        try:
            with self._folder.reading() as db:
                earlier = requests.earlier_answer(db, key, request)
            if earlier is not None:
                return Reply(id=key, ok=True, message=earlier)
            self._writer.catch_up()
            done = self._obey(request)
            if key is not None:
                with self._folder.writing() as db:
                    requests.remember(db, key, request, done)
        except Exception as error:  # whatever went wrong, the sender gets an answer
            return Reply(id=key or request.id, ok=False, message=str(error))
        return Reply(id=key or request.id, ok=True, message=done)

    def _obey(self, command: Request) -> str:
        control = Control(self._folder, log.Actor(command.by, "mqtt"), pause=self._follow)
        match command:
            case LabelMessage(id=str(alarm), run=None, seq=None, first_seq=None, last_seq=None):
                return str(control.label_alarm(alarm, command.label))
            case LabelMessage(run=str(run), seq=int(seq), first_seq=None, last_seq=None):
                return str(control.label(run, seq, seq, command.label))
            case LabelMessage(run=str(run), seq=None, first_seq=int(first), last_seq=int(last)):
                return str(control.label(run, first, last, command.label))
            case LabelMessage():
                raise InputError(
                    "a label needs `run` with `seq`, `run` with `first_seq` and `last_seq`, "
                    "or an alarm's `id`"
                )
            case Acknowledge():
                return control.acknowledge(command.alarm)
            case SetThreshold():
                return control.set_threshold(command.threshold)
            case SelectRecipe():
                return control.select_recipe(command.recipe)
            case Promote():
                return control.promote(command.model, command.now)
        return control.roll_back()

    def _follow(self) -> None:
        """Have the monitor carry out what the log holds and it has not yet seen."""
        # Kept open: a new connection for each look takes a millisecond, which delays frames.
        self._lookout = self._lookout or self._folder.connect()
        entries = log.after(self._lookout, get_state(self._lookout, "followed", 0))
        if not entries:
            return
        last, entries = entries[-1].n, [each for each in entries if not each.restored]
        self._writer.catch_up()
        with self._folder.reading() as db:
            wanted, job = recipes.choice(db), jobs.open_job(db)
            acknowledged = [
                (alarms.get(db, entry.subject), entry.who, entry.t_us)
                for entry in entries
                if entry.action is Event.ACKNOWLEDGE and entry.subject
            ]

        def catch_up() -> None:
            for alarm, by, t_us in acknowledged:
                self._target.acknowledge(alarm, by, t_us)
            if any(each.action in _OF_JOBS and each.via != "monitor" for each in entries):
                self._target.set_job(job)

        self._target.call(catch_up)
        for entry in entries:
            if (asked := labelling.asked_frames(entry, self._run)) is not None:
                self._recorder.secure(asked)
        refusal = self._switch(wanted) if wanted != self._in_force else None
        self._writer.catch_up()
        with self._folder.writing() as db:
            if refusal is not None:
                set_state(db, "recipe", self._in_force[0])
                recipes.store(db, *self._in_force)
                if self._in_force[1].upcoming and self._in_force[1].upcoming == wanted[1].model:
                    recipes.withdraw(db, self._in_force[0], refusal)
                log.append(db, log.MONITOR, Event.REFUSE, wanted[0], refusal)
            set_state(db, "followed", last)

    def _switch(self, wanted: tuple[str, Choice]) -> str | None:
        """Load and warm a recipe here, then have the monitor take it; or say why not."""
        try:
            self._target.call(partial(self._target.switch, self._loader.load(*wanted)))
        except MeltwatchError as error:
            logger.warning("%s", refusal := f"the monitor goes on as it was: {error}")
            return refusal
        self._in_force = wanted
        return None
