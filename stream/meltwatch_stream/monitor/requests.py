"""Answering the monitor's requests, and following changes to the data folder.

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

from meltwatch_models.errors import InputError, MeltwatchError, code_of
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
from meltwatch_stream.store.recipes import Choice, Switch
from meltwatch_stream.store.writer import StoreWriter

MAX_REQUESTS = 10_000
_LOOK_S = 0.1
_OF_JOBS = Event.START_JOB, Event.END_JOB
logger = logging.getLogger("meltwatch")


class RequestTarget(Protocol):
    """What may be asked of the monitor. From another thread, the rest go through `call`."""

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
        self._db: Db | None = None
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
        if self._db is not None:
            self._db.close()

    def _answer(self, request: Request) -> Reply:
        key = requests.id_of(request) or request.id
        try:
            with self._folder.reading() as db:
                earlier = requests.earlier(db, request)
            if earlier and earlier.refusal:
                raise MeltwatchError(earlier.refusal, "refused")
            done = earlier.answer if earlier else self._obey(request)
            return Reply(id=key, ok=True, message=done)
        except Exception as error:  # whatever went wrong, the sender gets an answer
            return Reply(id=key, ok=False, message=str(error), code=code_of(error))

    def _obey(self, command: Request) -> str:
        self._writer.catch_up()
        expect = None if isinstance(command, LabelMessage) else command.expect or None
        actor = log.Actor(command.by, "mqtt")
        control = Control(self._folder, actor, self._follow, expect, command)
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
        self._db = self._db or self._folder.connect()
        if (followed := get_state(self._db, "followed", 0)) >= log.last_number(self._db):
            return
        self._writer.catch_up()
        if self._writer.problem:  # the folder does not yet hold the job and recipe in force
            return
        with self._folder.reading() as db:
            logged, asked = log.after(db, followed), requests.unanswered(db)
            entries = [each for each in logged if not each.restored]
            wanted, job = recipes.choice(db), jobs.open_job(db)
            acknowledged = [
                (alarms.get(db, entry.subject), entry.who, entry.t_us)
                for entry in entries
                if entry.action is Event.ACKNOWLEDGE and entry.subject
            ]
        new_job = any(each.action in _OF_JOBS and each.via != "monitor" for each in entries)

        def catch_up() -> None:
            for alarm, by, t_us in acknowledged:
                self._target.acknowledge(alarm, by, t_us)
            if new_job:
                self._target.set_job(job)

        for entry in entries:
            if (frames := labelling.asked_frames(entry, self._run)) is not None:
                self._recorder.secure(frames)
        refusal = self._switch(wanted, catch_up)
        self._writer.catch_up()
        with self._folder.writing() as db:
            if refusal is not None:
                number, switch = asked or (0, Switch(self._in_force, wanted))
                recipes.undo(db, switch)
                (name, before), (name_after, after) = switch
                promoted = name == name_after and before.upcoming and before.upcoming == after.model
                if promoted:
                    recipes.withdraw(db, name, refusal)
                if not (promoted and new_job):  # that request was for the job, which did end
                    requests.refuse(db, number, refusal)
                log.append(db, log.MONITOR, Event.REFUSE, wanted[0], refusal)
            set_state(db, "followed", logged[-1].n)

    def _switch(self, wanted: tuple[str, Choice], first: Callable[[], None]) -> str | None:
        """Load and warm a recipe here, then have the monitor take it; or say why not.

        `first` is done in any case, and in the same call, so that no frame of a new job meets
        the model of the old one.
        """
        recipe, refused = None, []
        try:
            recipe = self._loader.load(*wanted) if wanted != self._in_force else None
        except MeltwatchError as error:
            refused.append(error)

        def change() -> None:
            first()
            try:
                if recipe is not None:
                    self._target.switch(recipe)
            except MeltwatchError as error:
                refused.append(error)

        self._target.call(change)
        if refused:
            logger.warning("%s", refusal := f"the monitor goes on as it was: {refused[0]}")
            return refusal
        self._in_force = wanted
        return None
