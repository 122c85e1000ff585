"""`watch`, the console and the PLC agree on whether a cell is good."""

import time
from itertools import product
from typing import get_args

import pytest
from rich.console import Console

from meltwatch.console.cells import ConsoleCell
from meltwatch.console.headline import headline
from meltwatch.watching import CellView
from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import AlarmCounts, AlarmKind, State, Status, Verdict
from meltwatch_stream.opcua.cell_state import CellState
from tests.rig.builds import alarm_over, frame_at


@pytest.fixture(autouse=True)
def _time_stands_still(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)


def shown(state="monitoring", verdict="ok", alarm=None, listed=(), age_s=0, problem=None):
    """The word on `watch` and its colour, the console's headline, and the PLC's variables."""
    frame, alarms = frame_at("r", 0, 0, None, verdict), AlarmCounts(list(listed), [], 0, 0)
    t_us = now_us() - age_s * 10**6
    messages = [Status(t_us=t_us, state=state, run="r", model="m", alarms=alarms)]
    if alarm:
        messages.append(alarm_over("a-1", frame, frame, kind=alarm, cleared_us=None))
    view, cell, plc = CellView(), ConsoleCell("c1"), CellState(0.25, lambda _: None)
    for message in messages:
        cell.hear(message)
        plc.hear(message, 1000 - age_s, 1000)
    plc.hear(frame, 1000, 1000)
    for message in (*messages, frame):
        list(view.hear(message))
    segments = list(Console().render(view.panel("c1", problem)))
    (word,) = [each for each in segments if each.style and each.style.bgcolor]
    line = "".join(each.text for each in segments).splitlines()[1]
    watch = " ".join(line.split()[2:-1]), word.style.bgcolor.name
    return watch, headline(cell, problem, frame), plc.values(1000, problem)


def test_all_three_call_the_same_cells_good():
    cases = product(get_args(State), get_args(Verdict), [[], ["a-0"]], [0, 60], [None, "gone"])
    for case in cases:
        state, verdict, listed, age_s, problem = case
        (_, colour), console, plc = shown(state, verdict, None, listed, age_s, problem)
        good = case == ("monitoring", "ok", [], 0, None)
        assert [colour == "green", console.tone == "ok", plc["Result.Good"]] == [good] * 3, case


@pytest.mark.parametrize("kind", get_args(AlarmKind))
def test_an_alarm_of_any_kind_is_named_and_never_green(kind):
    watch, console, plc = shown(alarm=kind)
    assert watch == (f"ALARM {kind}", "red" if kind == "defect" else "yellow")
    assert console.word.startswith(kind.title())
    assert (plc["Result.Good"], plc[f"Alarm.{kind.title()}"]) == (False, True)
