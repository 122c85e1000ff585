"""Requests that overlap. The data folder is real; the loop's side is played, so it can be held."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_stream.control import Control
from meltwatch_stream.messages import Expect, LabelMessage, Promote, RollBack, SetThreshold
from meltwatch_stream.monitor.requests import RequestHandler
from meltwatch_stream.opcua.commands import Commands
from meltwatch_stream.store import alarms, jobs, label_history, log, recipes, requests
from meltwatch_stream.store.writer import StoreWriter
from tests.rig.builds import alarm_over
from tests.rig.recorded import ANNA, record
from tests.rig.waiting import until

FIRST, GOOD, MISFIT = "0000000a", "0000000b", "0000000c"


class Cell:
    """A monitor that refuses the model MISFIT and the recipe `wrong`."""

    def __init__(self, path):
        self.recorded = record(path, seconds=1)
        self.folder, self.control = self.recorded.folder, self.recorded.control
        self.folder.registry.load = lambda model: None
        with self.folder.writing() as db:
            recipes.configure(db, dict.fromkeys(("default", "wrong"), recipes.Choice(FIRST)))
        self.judging, self.replies = self.stored(), queue.Queue()
        self.job, self.between_calls = None, []
        self.responds = threading.Event()
        self.responds.set()

    def stored(self):
        with self.folder.reading() as db:
            return recipes.choice(db)

    def call(self, change):
        assert self.responds.wait(30)
        change()
        self.between_calls.append((self.job, self.judging[1].model))

    def switch(self, recipe):
        if recipe[0] == "wrong" or recipe[1].model == MISFIT:
            raise InputError("it does not fit")
        self.judging = recipe

    def reply(self, reply):
        self.replies.put(reply)

    def acknowledge(self, *_): ...

    def set_job(self, job):
        self.job = job

    def ask(self, request):
        self.handler.submit(request)
        return self.replies.get(timeout=30)

    def begin(self, pool, change):
        """Start a change in another thread, and return once that waits."""
        waits = threading.Event()
        control = Control(self.folder, ANNA, lambda: waits.set() or threading.Event().wait(0.01))
        answer = pool.submit(change, control)
        assert waits.wait(30)
        return answer


@pytest.fixture
def cell(tmp_path):
    cell = Cell(tmp_path)
    loader = SimpleNamespace(load=lambda *recipe: recipe)
    recorder = SimpleNamespace(secure=lambda frames: None)
    with cell.folder.monitoring(), closing(StoreWriter(cell.folder)) as writer:
        cell.handler = RequestHandler(
            cell, "r1", cell.folder, writer, recorder, loader, cell.judging
        )
        writer.start()
        cell.handler.start()
        yield cell
        cell.responds.set()
        until(cell.handler.stop)


def set_threshold(control):
    return control.set_threshold(0.3)


@pytest.mark.parametrize("valid_first", [True, False])
@pytest.mark.parametrize(
    "misfit",
    [lambda control: control.promote(MISFIT), lambda control: control.select_recipe("wrong")],
    ids=["model", "recipe"],
)
def test_a_valid_change_beside_a_refused_one_is_kept_and_told_so(cell, misfit, valid_first):
    cell.responds.clear()
    with ThreadPoolExecutor(2) as pool:
        order = [set_threshold, misfit] if valid_first else [misfit, set_threshold]
        answers = {change: cell.begin(pool, change) for change in order}
        cell.responds.set()
        assert answers[set_threshold].result(30) == "threshold is 0.3"
        with pytest.raises(MeltwatchError, match="does not fit") as refusal:
            answers[misfit].result(30)
    assert refusal.value.code == "refused"
    assert cell.stored() == cell.judging == ("default", recipes.Choice(FIRST, 0.3))


def test_a_job_changed_by_hand_never_meets_the_old_jobs_model(cell):
    cell.control.start_job("A")
    cell.control.promote(GOOD)
    cell.control.start_job("B")
    assert {model for job, model in cell.between_calls if job == "B"} == {GOOD}


def test_a_refusal_does_not_take_back_the_promotion_at_a_jobs_end(cell):
    cell.control.start_job("A")
    cell.control.promote(GOOD)
    cell.responds.clear()
    with ThreadPoolExecutor(1) as pool:
        answer = cell.begin(pool, lambda control: control.select_recipe("wrong"))
        with cell.folder.writing() as db:
            jobs.switch(db, log.Actor("context", "monitor"), None)
        cell.responds.set()
        assert answer.exception(30).code == "refused"
    until(lambda: cell.judging[1].model == GOOD)
    assert cell.stored() == cell.judging


def test_a_refused_recipe_does_not_withdraw_a_waiting_model_that_it_also_uses(cell):
    cell.control.promote(GOOD, recipe="wrong")
    cell.control.start_job("A")
    cell.control.promote(GOOD)
    with pytest.raises(MeltwatchError, match="does not fit"):
        cell.control.select_recipe("wrong")
    assert cell.stored() == ("default", recipes.Choice(FIRST, upcoming=GOOD))


def test_ending_a_job_succeeds_though_the_waiting_model_is_withdrawn(cell):
    cell.control.start_job("A")
    cell.control.promote(MISFIT)
    assert cell.control.end_job() == "ended job A"
    until(lambda: cell.stored() == cell.judging == ("default", recipes.Choice(FIRST)))


@pytest.mark.parametrize(
    "asked",
    [RollBack(id="7"), LabelMessage(request="7", run="r1", seq=3, label="ok")],
    ids=["command", "label"],
)
def test_a_change_and_its_repeat_protection_are_stored_together(cell, asked, monkeypatch):
    def effects():
        with cell.folder.reading() as db:
            return cell.stored(), label_history.history(db)

    def disk_is_full(db, request, *rest):
        if request:
            raise OSError("the disk is full")
        return add(db, request, *rest)

    cell.control.promote(GOOD)
    before, add = effects(), requests.add
    with monkeypatch.context() as patched:
        patched.setattr(requests, "add", disk_is_full)
        assert cell.ask(asked).code == "failed"
    assert effects() == before
    first, once = cell.ask(asked), effects()
    assert (first.ok, cell.ask(asked), effects()) == (True, first, once)
    assert once != before


def test_a_refused_commands_repeat_gets_its_refusal_and_an_id_serves_one_request(cell):
    first = cell.ask(Promote(id="7", model=MISFIT))
    assert (first.ok, first.code) == (False, "refused")
    assert cell.ask(Promote(id="7", model=MISFIT)) == first
    assert cell.ask(Promote(id="7", model=GOOD)).code == "invalid"


@pytest.mark.parametrize(
    ("seen", "stale"),
    [
        (Expect(job="A"), Expect(job=None)),
        (Expect(recipe="default"), Expect(recipe="wrong")),
        (Expect(model=FIRST), Expect(job="A", model=GOOD)),
        (Expect(upcoming_model=None), Expect(upcoming_model=GOOD)),
    ],
)
def test_a_request_is_refused_if_what_its_sender_saw_has_changed(cell, seen, stale):
    cell.control.start_job("A")
    assert cell.ask(SetThreshold(id="1", threshold=0.3, expect=stale)).code == "changed"
    assert cell.stored()[1].threshold is None
    assert cell.ask(SetThreshold(id="2", threshold=0.3, expect=seen)).ok


def test_a_threshold_meant_for_one_model_does_not_reach_one_that_is_just_promoted(cell):
    cell.responds.clear()
    with ThreadPoolExecutor(2) as pool:
        cell.begin(pool, lambda control: control.promote(GOOD))
        late = pool.submit(set_threshold, Control(cell.folder, ANNA, expect=Expect(model=FIRST)))
        cell.responds.set()
        assert late.exception(30).code == "changed"
    assert (cell.judging[1].model, cell.judging[1].threshold) == (GOOD, None)


def test_acknowledging_all_does_not_take_in_an_alarm_that_nobody_saw(cell):
    def acknowledge(*seen):
        return Control(cell.folder, ANNA, expect=Expect(alarms=list(seen))).acknowledge("all")

    with cell.folder.writing() as db:
        for name, frame in zip("abc", cell.recorded.messages, strict=False):
            alarms.save(db, alarm_over(name, frame, frame))
    for stale in ("", "ab", "abcd"):
        with pytest.raises(InputError, match="alarms have changed"):
            acknowledge(*stale)
    assert acknowledge("c", "b") == "acknowledged 3 alarms"
    assert acknowledge() == "acknowledged 0 alarms"


def test_a_plcs_failed_command_is_not_hidden_by_the_next(cell):
    unset = dict.fromkeys(("Command.ExpectJob", "Command.ExpectRecipe", "Command.ExpectModel"), "")
    written = {"Command.Recipe": "wrong", "Command.AcknowledgeId": "all"}
    with closing(Commands(cell.folder.path)) as commands:
        for name in written:
            commands.written(name, "", unset | written | {"Monitor.Recipe": "default"}, "plc")
        until(lambda: not commands.values()["Command.Busy"])
        shown = commands.values()
    assert not shown["Command.Ok"]
    assert shown["Command.Message"].endswith("it does not fit; acknowledged 0 alarms")
